// A sum of doubles that is rounded only when it is read.
#pragma once

#include "compiler/device/library/Counts.h"

namespace ds::abi::device {

class ExactSum {
public:
  /// `column` is its place among the sweep's Magnitudes.
  ExactSum(const Sweep &sweep, uint64_t *slot, int64_t column)
      : sweep(sweep), slot(slot), column(column) {}

  void add(double term) const {
    if (!__builtin_isfinite(term)) {
      setBitsAtomically(slot + Specials, term > 0   ? Above
                                         : term < 0 ? Below
                                                    : Above | Below);
      return;
    }
    if (term == 0)
      return;
    uint32_t magnitude = magnitudeOf(term), exponent = magnitude >> 20;
    noteMagnitude(column, magnitude);
    uint64_t digits = bitsOf(term) << 12 >> 12 | uint64_t(exponent > 0) << 52;
    int shift = int(exponent > 0 ? exponent - 1 : 0) % limbBits;
    uint32_t digit = digits << shift;
    digits >>= limbBits - shift;
    for (int limb = limbOf(magnitude); digit != 0 || digits != 0;
         ++limb, digit = digits, digits >>= limbBits)
      if (digit != 0)
        count(&limbAt(limb), term < 0 ? -uint64_t(digit) : digit);
  }

  double value() const {
    if (uint64_t specials = slot[Specials])
      return specials == Above   ? __builtin_inf()
             : specials == Below ? -__builtin_inf()
                                 : __builtin_nan("");
    const Magnitudes &seen = sweep.magnitudes[column % notedColumns];
    if (seen.leastComplement == 0)
      return 0;
    int first = limbOf(~seen.leastComplement),
        end = limbOf(seen.greatest) + limbsPerTerm;
    int64_t carry = 0;
    for (int i = first; i < end; ++i)
      carry = (carry + int64_t(limbAt(i))) >> limbBits;
    return carry < 0 ? -magnitude(first, end, -1) : magnitude(first, end, 1);
  }

private:
  static constexpr uint64_t Above = 1, Below = 2; // NOLINT(*-identifier-naming)

  /// The highest three digits so far, and whether any below them is not 0.
  struct Head {
    uint32_t high = 0, middle = 0, low = 0;
    bool hasMore = false;
    int limb = 0;
  };

  uint64_t &limbAt(int limb) const {
    return slot[FirstLimb + (limb & (sweep.limbs - 1))];
  }

  double magnitude(int first, int end, int64_t sign) const {
    Head window, head;
    int64_t carry = 0;
    for (int i = first; i <= end; ++i, carry >>= limbBits) {
      carry += i < end ? sign * int64_t(limbAt(i)) : 0;
      window = {uint32_t(carry), window.high, window.middle,
                window.hasMore || window.low != 0, i};
      if (window.high != 0)
        head = window;
    }
    if (head.high == 0)
      return 0;
    int zeros = __builtin_clz(head.high);
    uint64_t low = uint64_t(head.low) << zeros;
    // The lowest bit stands for all that is cut off, and so breaks a tie.
    uint64_t digits = (uint64_t(head.high) << 32 | head.middle) << zeros |
                      low >> 32 | (head.hasMore || uint32_t(low) != 0);
    return scaled(double(digits), limbBits * (head.limb - 1) - zeros - 1074);
  }

  const Sweep &sweep;
  uint64_t *slot;
  int64_t column;
};

} // namespace ds::abi::device
