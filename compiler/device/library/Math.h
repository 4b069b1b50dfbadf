// The functions of abi/MathLibrary.h that a GPU has. Their results are exact,
// so they are the host's.
#pragma once

#include "compiler/device/library/Threads.h"

#define DS_MATH(result, name, form, parameters)                                \
  result name##Of parameters asm("ds." #name "." #form);                       \
  result name##Of parameters

namespace ds::abi::device {

/// Long division, in which every subtraction is exact.
inline double divideSizes(double x, double y, bool &isOdd) {
  double rest = __builtin_fabs(x), divisor = __builtin_fabs(y),
         multiple = divisor;
  if (!__builtin_isfinite(x) || !(divisor > 0))
    return __builtin_nan("");
  while (multiple + multiple <= rest)
    multiple += multiple;
  for (; rest >= divisor; multiple *= 0.5)
    if (rest >= multiple) {
      rest -= multiple;
      isOdd = multiple == divisor;
    }
  return rest;
}

DS_MATH(double, fmod, f64, (double x, double y)) {
  bool isOdd = false;
  return __builtin_copysign(divideSizes(x, y, isOdd), x);
}

DS_MATH(double, remainder, f64, (double x, double y)) {
  bool isOdd = false;
  double rest = divideSizes(x, y, isOdd), divisor = __builtin_fabs(y);
  if (double other = divisor - rest; rest > other || (rest == other && isOdd))
    rest = -other;
  return __builtin_signbit(x) ? -rest : rest;
}

/// Of a finite number that is not 0.
inline int exponentOf(double x) {
  uint64_t size = bitsOf(x) << 1 >> 1;
  return size >> 52 ? int(size >> 52) - 1023 : -1011 - __builtin_clzll(size);
}

DS_MATH(double, logb, f64, (double x)) {
  return x == 0                  ? -__builtin_inf()
         : __builtin_isfinite(x) ? exponentOf(x)
                                 : x * x;
}

/// Only the last multiplication can round.
DS_MATH(double, ldexp, f64, (double x, double exponent)) {
  if (x == 0 || !__builtin_isfinite(x))
    return x;
  int own = exponentOf(x);
  double wanted = own + exponent;
  int power = int(wanted < -1100 ? -1100 : wanted > 1100 ? 1100 : wanted);
  return scaled(scaled(x, -own), power);
}

template <class Bits, class Real>
Real stepToward(Real x, Real y) {
  if (!(x < y || x > y))
    return x == y ? y : x + y;
  Real least = __builtin_bit_cast(Real, Bits{1});
  if (x == 0)
    return y > 0 ? least : -least;
  return __builtin_bit_cast(
      Real, Bits(__builtin_bit_cast(Bits, x) + ((x < y) == (x > 0) ? 1 : -1)));
}

DS_MATH(double, nextafter, f64, (double x, double y)) {
  return stepToward<uint64_t>(x, y);
}
DS_MATH(float, nextafter, f32, (float x, float y)) {
  return stepToward<uint32_t>(x, y);
}

} // namespace ds::abi::device
