// A cache line in Neon registers, for HashedCopy.h.
#pragma once

#ifdef __aarch64__
#include <arm_neon.h>

namespace ds::simd {

struct NeonLine {
  uint64x2_t a, b, c, d;

  static NeonLine at(const void *bytes) {
    auto quarter = [&](int first) {
      return vreinterpretq_u64_u8(
          vld1q_u8(static_cast<const uint8_t *>(bytes) + first));
    };
    return {quarter(0), quarter(16), quarter(32), quarter(48)};
  }
  static NeonLine filled(uint32_t value) {
    uint64x2_t words = vdupq_n_u64(value);
    return {words, words, words, words};
  }
  void storeTo(void *bytes) const {
    auto quarter = [&](int first, uint64x2_t words) {
      vst1q_u8(static_cast<uint8_t *>(bytes) + first,
               vreinterpretq_u8_u64(words));
    };
    quarter(0, a);
    quarter(16, b);
    quarter(32, c);
    quarter(48, d);
  }

  NeonLine operator+(NeonLine other) const {
    return {a + other.a, b + other.b, c + other.c, d + other.d};
  }
  NeonLine operator^(NeonLine other) const {
    return {a ^ other.a, b ^ other.b, c ^ other.c, d ^ other.d};
  }
  NeonLine timesLowHalves(NeonLine other) const {
    auto times = [](uint64x2_t x, uint64x2_t y) {
      return vmull_u32(vmovn_u64(x), vmovn_u64(y));
    };
    return {times(a, other.a), times(b, other.b), times(c, other.c),
            times(d, other.d)};
  }
  NeonLine shiftedLeft(int bits) const {
    return {a << bits, b << bits, c << bits, d << bits};
  }
  NeonLine shiftedRight(int bits) const {
    return {a >> bits, b >> bits, c >> bits, d >> bits};
  }
  NeonLine swappedPairs() const {
    return {vextq_u64(a, a, 1), vextq_u64(b, b, 1), vextq_u64(c, c, 1),
            vextq_u64(d, d, 1)};
  }
};

} // namespace ds::simd
#endif
