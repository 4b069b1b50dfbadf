// What PTX's instructions compute, by NVIDIA's "Parallel Thread Execution ISA".
#pragma once

#include "test/device/emulator/Ptx.h"

namespace ds::ptx {

/// Widened to 64 bits, as its type says.
inline uint64_t extend(uint64_t value, Type type) {
  int unused = 64 - type.bits;
  return type.kind == 's' ? uint64_t(int64_t(value << unused) >> unused)
                          : value << unused >> unused;
}

/// For an instruction that touches only registers.
uint64_t compute(const Instruction &op, uint64_t a, uint64_t b, uint64_t c,
                 uint64_t d);

} // namespace ds::ptx
