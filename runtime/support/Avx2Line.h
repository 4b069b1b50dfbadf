// A cache line in AVX2 registers, for HashedCopy.h.
#pragma once

#include <immintrin.h>
#include <stdint.h>

namespace ds::simd {

struct Avx2Line {
  static constexpr size_t alignment = sizeof(__m256i);

  __m256i low, high;

  static Avx2Line at(const void *bytes) {
    const auto *halves = static_cast<const __m256i_u *>(bytes);
    return {_mm256_loadu_si256(halves), _mm256_loadu_si256(halves + 1)};
  }
  static Avx2Line filled(uint32_t value) {
    return {_mm256_set1_epi64x(value), _mm256_set1_epi64x(value)};
  }
  void storeTo(void *bytes) const {
    _mm256_storeu_si256(static_cast<__m256i_u *>(bytes), low);
    _mm256_storeu_si256(static_cast<__m256i_u *>(bytes) + 1, high);
  }
  void streamTo(void *bytes) const {
    _mm256_stream_si256(static_cast<__m256i *>(bytes), low);
    _mm256_stream_si256(static_cast<__m256i *>(bytes) + 1, high);
  }

  Avx2Line operator+(Avx2Line other) const {
    return {_mm256_add_epi64(low, other.low),
            _mm256_add_epi64(high, other.high)};
  }
  Avx2Line operator^(Avx2Line other) const {
    return {low ^ other.low, high ^ other.high};
  }
  Avx2Line timesLowHalves(Avx2Line other) const {
    return {_mm256_mul_epu32(low, other.low),
            _mm256_mul_epu32(high, other.high)};
  }
  Avx2Line shiftedLeft(int bits) const {
    return {_mm256_slli_epi64(low, bits), _mm256_slli_epi64(high, bits)};
  }
  Avx2Line shiftedRight(int bits) const {
    return {_mm256_srli_epi64(low, bits), _mm256_srli_epi64(high, bits)};
  }
  Avx2Line swappedPairs() const {
    return {_mm256_shuffle_epi32(low, _MM_PERM_BADC),
            _mm256_shuffle_epi32(high, _MM_PERM_BADC)};
  }
};

} // namespace ds::simd
