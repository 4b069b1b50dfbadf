// The vector instructions that a kernel is made of.
#pragma once

#include <cstdint>

namespace ds {

/// Avx2 and Avx512 stand for all of x86-64-v3 and x86-64-v4.
enum class Isa : uint8_t { Scalar, Avx2, Avx512, Neon, Last = Neon };

constexpr const char *nameOf(Isa isa) {
  constexpr const char *names[] = {"no vectors", "AVX2", "AVX-512", "Neon"};
  return names[unsigned(isa)];
}

constexpr unsigned registerBytes(Isa isa) {
  constexpr unsigned sizes[] = {8, 32, 64, 16};
  return sizes[unsigned(isa)];
}

} // namespace ds
