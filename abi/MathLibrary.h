// The functions that compiled code may call, and nothing else.
#pragma once

#include <span>
#include <string_view>

namespace ds {

/// A function of <math.h> that is called, not expanded in line. Each form is
/// imported as "ds.NAME.FORM", such as "ds.exp.f64x4", and all forms of one
/// precision give the same bits.
struct MathFunction {
  using Address = void (*)();

  std::string_view name;
  unsigned arity = 1;
  Address f64 = nullptr;
  Address f32 = nullptr; ///< If null, `f64` is used and its result rounded.
  /// For every `Isa`, not only this processor's. If not, lanes are computed one
  /// by one.
  bool hasVectors = false;

  double operator()(double x, double y) const;
  float operator()(float x, float y) const;
};

std::span<const MathFunction> mathFunctions();
const MathFunction *findMathFunction(std::string_view name);

/// Null if compiled code has no business calling `symbol`.
MathFunction::Address findImport(std::string_view symbol);

} // namespace ds
