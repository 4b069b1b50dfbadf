// Sums of doubles whose bits do not depend on the order of their terms.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace ds {

/// 127 bits of fixed point, and below them a bit that stands for NaN.
class FixedSum {
public:
  /// `scaled` comes from FixedScale::apply(). What is below a unit is cut off.
  void add(double scaled) {
    if (!std::isfinite(scaled)) [[unlikely]] {
      bits |= 1;
      return;
    }
    // A conversion to 128 bits would be a call.
    auto high = int64_t(scaled * 0x1p-63);
    auto low = int64_t(scaled - double(high) * 0x1p63);
    bits += (Wide(high) << 64) + (Wide(low) << 1);
  }
  void add(FixedSum other) {
    bits = (bits + (other.bits & ~Wide(1))) | (other.bits & 1);
  }
  /// In units.
  double value() const { return bits & 1 ? NAN : double(bits >> 1); }

private:
  __extension__ using Wide = __int128;

  Wide bits = 0;
};

/// The smallest unit, a power of two, in which no sum can overflow.
class FixedScale {
public:
  /// For sums of `count` terms, none larger in magnitude than `largest`.
  FixedScale(double largest, uint64_t count) {
    std::frexp(largest, &unitExponent);
    unitExponent += int(std::bit_width(count)) - usableBits;
    // One factor could overflow.
    firstFactor = std::ldexp(1.0, -unitExponent / 2);
    secondFactor = std::ldexp(1.0, -unitExponent - -unitExponent / 2);
  }

  double apply(double term) const { return term * firstFactor * secondFactor; }
  double valueOf(FixedSum sum) const {
    return std::ldexp(sum.value(), unitExponent);
  }

private:
  /// One is spare, since a record's rounded shares can add up to more than it.
  static constexpr int usableBits = 125;

  int unitExponent = 0;
  double firstFactor = 1, secondFactor = 1;
};

} // namespace ds
