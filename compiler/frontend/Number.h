// Scalar values and their arithmetic, for constant expressions and for the
// interpreter. Compiled code uses none of this.
#pragma once

#include "compiler/frontend/Types.h"

namespace ds {

/// A value of a scalar type that is known from elsewhere. An integer is
/// extended to 64 bits; a float of any width is held exactly.
struct Number {
  int64_t integer = 0;
  double real = 0;

  bool isTrue() const { return integer != 0 || real != 0; }
};

enum class Op : uint8_t {
  None,
  Add,
  Subtract,
  Multiply,
  Divide,
  Remainder,
  ShiftLeft,
  ShiftRight,
  BitAnd,
  BitOr,
  BitXor,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Equal,
  NotEqual,
  And,
  Or,
  Negate,
  Complement,
  Not
};

std::string_view spellingOf(Op op);
inline bool isComparison(Op op) { return op >= Op::Less && op <= Op::NotEqual; }

Number convert(Number value, const Type &from, const Type &to);

/// `type` is that of the operands. Nothing, for an integer division by zero.
std::optional<Number> apply(Op op, const Type &type, Number a, Number b = {});

/// A function of <math.h>, by its name for doubles, on arguments of `type`.
Number applyMath(std::string_view name, const Type &type,
                 std::span<const Number> arguments);

void storeNumber(Number value, ScalarType type, std::byte *bytes);

std::string toString(Number value, const Type &type);

} // namespace ds
