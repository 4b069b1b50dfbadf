#include "compiler/frontend/Number.h"

#include "abi/MathLibrary.h"
#include "runtime/model/Scalars.h"

#include <charconv>
#include <cmath>
#include <cstring>

namespace ds {
namespace {

Number truth(bool holds) { return {holds ? 1 : 0}; }

Number wrap(uint64_t value, const Type &type) {
  unsigned unused = 64 - type.bits();
  value <<= unused;
  return {type.isUnsigned() ? int64_t(value >> unused)
                            : int64_t(value) >> unused};
}

/// Rounding twice is harmless after + - * / and sqrt, since a double has more
/// than twice a float's digits.
template <class T>
Number roundTo(T value, const Type &type) {
  if (type.scalar == ScalarType::F16)
    return {0, double(static_cast<_Float16>(double(value)))};
  return {0, type.scalar == ScalarType::F32 ? double(float(value))
                                            : double(value)};
}

Number saturate(double value, const Type &type) {
  unsigned digits = type.bits() - (type.isUnsigned() ? 0 : 1);
  double limit = std::ldexp(1.0, int(digits));
  if (std::isnan(value) || (type.isUnsigned() && value <= 0))
    return {};
  uint64_t greatest = ~uint64_t(0) >> (64 - digits);
  if (value >= limit || value <= -limit)
    return {int64_t(value > 0 ? greatest : ~greatest)};
  return {type.isUnsigned() ? int64_t(uint64_t(value)) : int64_t(value)};
}

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
  case Op::Less:
    return a < b;
  case Op::LessEqual:
    return a <= b;
  case Op::Greater:
    return a > b;
  case Op::GreaterEqual:
    return a >= b;
  case Op::Equal:
    return a == b;
  default:
    return a != b;
  }
}

double applyReal(Op op, double a, double b) {
  switch (op) {
  case Op::Add:
    return a + b;
  case Op::Subtract:
    return a - b;
  case Op::Multiply:
    return a * b;
  case Op::Divide:
    return a / b;
  default:
    return -a;
  }
}

uint64_t applyInteger(Op op, const Type &type, uint64_t a, uint64_t b) {
  bool isSigned = !type.isUnsigned();
  switch (op) {
  case Op::Add:
    return a + b;
  case Op::Subtract:
    return a - b;
  case Op::Multiply:
    return a * b;
  case Op::Divide:
    if (isSigned)
      return int64_t(b) == -1 ? -a : uint64_t(int64_t(a) / int64_t(b));
    return a / b;
  case Op::Remainder:
    if (isSigned)
      return int64_t(b) == -1 ? 0 : uint64_t(int64_t(a) % int64_t(b));
    return a % b;
  case Op::ShiftLeft:
    return a << (b % type.bits());
  case Op::ShiftRight:
    return isSigned ? uint64_t(int64_t(a) >> (b % type.bits()))
                    : a >> (b % type.bits());
  case Op::BitAnd:
    return a & b;
  case Op::BitOr:
    return a | b;
  case Op::BitXor:
    return a ^ b;
  case Op::Negate:
    return -a;
  default:
    return ~a;
  }
}

template <class T>
T applyRealMath(std::string_view name, T x, T y, T z) {
  if (const MathFunction *function = findMathFunction(name))
    return (*function)(x, y);
  if (name == "fmin" || name == "fmax")
    return std::isnan(x) || (name == "fmin" ? y < x : y > x) ? y : x;
  if (name == "fdim")
    return x <= y ? 0 : x - y;
  if (name == "fma")
    return std::fma(x, y, z);
  // Processors disagree on the sign of a NaN, so it is never revealed.
  if (name == "copysign")
    return std::copysign(x, std::isnan(y) ? T(1) : y);
  if (name == "sqrt")
    return std::sqrt(x);
  if (name == "fabs")
    return std::fabs(x);
  if (name == "floor" || name == "ceil")
    return name == "floor" ? std::floor(x) : std::ceil(x);
  if (name == "trunc")
    return std::trunc(x);
  return name == "round" ? std::round(x) : std::rint(x);
}

} // namespace

std::string_view spellingOf(Op op) {
  static constexpr std::string_view spellings[] = {
      "",  "+",  "-", "*",  "/",  "%",  "<<", ">>", "&", "|", "^",
      "<", "<=", ">", ">=", "==", "!=", "&&", "||", "-", "~", "!"};
  return spellings[size_t(op)];
}

Number convert(Number value, const Type &from, const Type &to) {
  if (to.isBool)
    return truth(value.isTrue());
  if (from.isFloat())
    return to.isFloat() ? roundTo(value.real, to) : saturate(value.real, to);
  if (!to.isFloat())
    return wrap(value.integer, to);
  return from.isUnsigned() ? roundTo(uint64_t(value.integer), to)
                           : roundTo(value.integer, to);
}

std::optional<Number> apply(Op op, const Type &type, Number a, Number b) {
  if (op == Op::Not)
    return truth(!a.isTrue());
  if (op == Op::And || op == Op::Or)
    return truth(op == Op::And ? a.isTrue() && b.isTrue()
                               : a.isTrue() || b.isTrue());
  if (type.isFloat())
    return isComparison(op) ? truth(compare(op, a.real, b.real))
                            : roundTo(applyReal(op, a.real, b.real), type);
  if (isComparison(op))
    return truth(type.isUnsigned() ? compare<uint64_t>(op, a.integer, b.integer)
                                   : compare(op, a.integer, b.integer));
  if ((op == Op::Divide || op == Op::Remainder) && b.integer == 0)
    return std::nullopt;
  return wrap(applyInteger(op, type, a.integer, b.integer), type);
}

Number applyMath(std::string_view name, const Type &type,
                 std::span<const Number> arguments) {
  if (name == "abs")
    return arguments[0].integer < 0 ? *apply(Op::Negate, type, arguments[0])
                                    : arguments[0];
  double x = arguments[0].real;
  if (name == "isnan" || name == "isinf")
    return truth(name == "isnan" ? std::isnan(x) : std::isinf(x));
  if (name == "isfinite")
    return truth(std::isfinite(x));
  if (name == "isnormal")
    return truth(type.bits() == 32 ? std::isnormal(float(x))
                                   : std::isnormal(x));
  if (name == "signbit")
    return truth(std::signbit(x) && !std::isnan(x));
  double y = arguments.size() > 1 ? arguments[1].real : 0;
  double z = arguments.size() > 2 ? arguments[2].real : 0;
  if (type.bits() == 32)
    return {0, applyRealMath(name, float(x), float(y), float(z))};
  return {0, applyRealMath(name, x, y, z)};
}

void storeNumber(Number value, ScalarType type, std::byte *bytes) {
  withType(type, [&]<class T>(T stored) {
    stored = std::is_integral_v<T> ? T(value.integer) : T(value.real);
    std::memcpy(bytes, &stored, sizeof(stored));
  });
}

std::string toString(Number value, const Type &type) {
  if (!type.isFloat())
    return type.isUnsigned() ? std::to_string(uint64_t(value.integer))
                             : std::to_string(value.integer);
  char text[32];
  return {text, std::to_chars(text, text + sizeof(text), value.real).ptr};
}

} // namespace ds
