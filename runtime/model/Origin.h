// A variance is summed as deviations from an origin, which is accurate only
// while that is near the mean. It starts as the first value, whose weight may
// be nothing beside what follows. So it moves to the mean each time that the
// sum of the weights has grown about sixteenfold.
// compiler/lower/Origin.cpp does the same in kernels.
#pragma once

// A GPU runs this too, with no C++ library.
#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace ds {

/// Two sums of weights are alike if only these low bits differ.
inline constexpr unsigned alikeWeightBits = 54;

constexpr uint64_t bitsOf(double real) {
  return __builtin_bit_cast(uint64_t, real);
}
constexpr double realIn(uint64_t bits) {
  return __builtin_bit_cast(double, bits);
}

inline bool outgrows(double before, double after) {
  return before != 0 &&
         (bitsOf(before) ^ bitsOf(after)) >> alikeWeightBits != 0;
}

/// Takes the origin to what the mean will be with one more value. `weights` is
/// their sum without it. Returns how far it has moved.
inline double recentre(double &origin, double &deviations, double weights,
                       double value, double weight) {
  double mean =
      origin + (deviations + (value - origin) * weight) / (weights + weight);
  double shift = __builtin_isfinite(mean) ? mean - origin : 0;
  origin = __builtin_isfinite(mean) ? mean : origin;
  deviations -= weights * shift;
  return shift;
}

/// What that takes off the sum of the products of two deviations. `x` is from
/// before the move, and `y` from after it.
inline double movedProducts(double shiftX, double x, double shiftY, double y) {
  return shiftY * x + shiftX * y;
}

} // namespace ds
