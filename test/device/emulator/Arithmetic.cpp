#include "test/device/emulator/Arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ds::ptx {
namespace {

[[noreturn]] void cannotCompute(const Instruction &op) {
  throw std::runtime_error("cannot emulate " + op.text);
}

double realOf(uint64_t bits, Type type) {
  return type.bits == 64   ? std::bit_cast<double>(bits)
         : type.bits == 32 ? std::bit_cast<float>(uint32_t(bits))
                           : double(std::bit_cast<_Float16>(uint16_t(bits)));
}

/// A GPU's narrow NaN has every bit set but the sign.
template <class Number>
uint64_t rounded(Number value, Type type) {
  if (type.bits == 64)
    return std::bit_cast<uint64_t>(double(value));
  if (std::isnan(double(value)))
    return type.bits == 32 ? INT32_MAX : INT16_MAX;
  return type.bits == 32 ? std::bit_cast<uint32_t>(float(value))
                         : std::bit_cast<uint16_t>(_Float16(value));
}

template <class Number>
uint8_t outcomeOf(Number a, Number b) {
  return a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered;
}

uint64_t convert(const Instruction &op, uint64_t a) {
  Type to = op.type;
  if (op.from.kind != 'f') {
    a = extend(a, op.from);
    return to.kind != 'f'        ? extend(a, to)
           : op.from.kind == 's' ? rounded(int64_t(a), to)
                                 : rounded(a, to);
  }
  double x = realOf(a, op.from);
  x = op.mode == Mode::NearestInteger ? std::nearbyint(x)
      : op.mode == Mode::Truncate     ? std::trunc(x)
      : op.mode == Mode::Floor        ? std::floor(x)
      : op.mode == Mode::Ceiling      ? std::ceil(x)
                                      : x;
  if (to.kind == 'f')
    return rounded(x, to);
  // Hardware gives the top bit alone, except from a float to 32 bits.
  if (std::isnan(x))
    return op.from.bits == 64 || to.bits == 64 ? uint64_t{1} << (to.bits - 1)
                                               : 0;
  int width = to.bits - (to.kind == 's');
  double limit = std::ldexp(1.0, width);
  if (x >= limit)
    return ~uint64_t{0} >> (64 - width);
  return to.kind == 's' ? uint64_t(int64_t(std::max(x, -limit)))
                        : uint64_t(std::max(x, 0.0));
}

// A double is wide enough that rounding twice changes no narrower result, but
// for that of fma.
uint64_t computeReal(const Instruction &op, uint64_t a, uint64_t b,
                     uint64_t c) {
  Type type = op.type;
  double x = realOf(a, type), y = realOf(b, type), z = realOf(c, type);
  uint64_t sign = uint64_t{1} << (type.bits - 1);
  switch (op.opcode) {
  case Opcode::Setp:
    return (outcomeOf(x, y) & op.outcomes) != 0;
  case Opcode::Add:
    return rounded(x + y, type);
  case Opcode::Sub:
    return rounded(x - y, type);
  case Opcode::Mul:
    return rounded(x * y, type);
  case Opcode::Div:
    return rounded(x / y, type);
  case Opcode::Rcp:
    return rounded(1 / x, type);
  case Opcode::Sqrt:
    return rounded(std::sqrt(x), type);
  case Opcode::Fma:
    return type.bits == 32
               ? rounded(std::fmaf(float(x), float(y), float(z)), type)
               : rounded(std::fma(x, y, z), type);
  case Opcode::Min:
    return x == y ? a | b : rounded(std::fmin(x, y), type);
  case Opcode::Max:
    return x == y ? a & b : rounded(std::fmax(x, y), type);
  case Opcode::Neg:
    return a ^ sign;
  case Opcode::Abs:
    return a & ~sign;
  case Opcode::Copysign:
    return (a & sign) | (b & ~sign);
  default:
    cannotCompute(op);
  }
}

uint64_t multiply(const Instruction &op, uint64_t a, uint64_t b) {
  if (op.mode != Mode::Hi)
    return a * b;
  return op.type.kind == 's'
             ? uint64_t(__int128_t(int64_t(a)) * int64_t(b) >> op.type.bits)
             : uint64_t(__uint128_t(a) * b >> op.type.bits);
}

uint64_t lowBits(unsigned count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

uint64_t extractField(Type type, uint64_t a, unsigned first, unsigned length) {
  if (length == 0)
    return 0;
  first = std::min(first, 63U);
  uint64_t shifted =
      type.kind == 's' ? uint64_t(int64_t(a) >> first) : a >> first;
  return extend(shifted, {type.kind, uint8_t(std::min(length, 64U))});
}

uint64_t permute(uint64_t bytes, uint64_t choices) {
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i, choices >>= 4) {
    uint8_t byte = bytes >> 8 * (choices & 7);
    result |= uint64_t(choices & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
  }
  return result;
}

uint64_t computeInteger(const Instruction &op, uint64_t a, uint64_t given,
                        uint64_t c, uint64_t d) {
  Type type = op.type;
  bool isSigned = type.kind == 's';
  a = extend(a, type);
  uint64_t b = extend(given, type), shift = uint32_t(given);
  uint8_t order =
      isSigned ? outcomeOf(int64_t(a), int64_t(b)) : outcomeOf(a, b);
  switch (op.opcode) {
  case Opcode::Setp:
    return (order & op.outcomes) != 0;
  case Opcode::Add:
    return a + b;
  case Opcode::Sub:
    return a - b;
  case Opcode::Mul:
    return multiply(op, a, b);
  case Opcode::Mad:
    return multiply(op, a, b) + c;
  case Opcode::Div:
  case Opcode::Rem: {
    if (b == 0)
      throw std::runtime_error("a division by zero");
    uint64_t quotient =
        isSigned ? uint64_t(__int128_t(int64_t(a)) / int64_t(b)) : a / b;
    return op.opcode == Opcode::Div ? quotient : a - quotient * b;
  }
  case Opcode::Min:
    return order == Less ? a : b;
  case Opcode::Max:
    return order == Less ? b : a;
  case Opcode::Neg:
    return -a;
  case Opcode::Abs:
    return int64_t(a) < 0 ? -a : a;
  case Opcode::And:
    return a & b;
  case Opcode::Or:
    return a | b;
  case Opcode::Xor:
    return a ^ b;
  case Opcode::Not:
    return ~a;
  case Opcode::Shl:
    return shift >= 64 ? 0 : a << shift;
  case Opcode::Shr:
    return isSigned      ? uint64_t(int64_t(a) >> std::min<uint64_t>(shift, 63))
           : shift >= 64 ? 0
                         : a >> shift;
  case Opcode::Shf:
    return op.mode == Mode::Left ? (b << 32 | a) << c % 32 >> 32
                                 : (b << 32 | a) >> c % 32;
  case Opcode::Popc:
    return std::popcount(a);
  case Opcode::Clz:
    return std::countl_zero(a) - (64 - type.bits);
  case Opcode::Bfe:
    return extractField(type, a, uint8_t(given), uint8_t(c));
  case Opcode::Bfi: {
    uint64_t mask = lowBits(uint8_t(d)) << c % 64;
    return (b & ~mask) | (a << c % 64 & mask);
  }
  case Opcode::Prmt:
    return permute(b << 32 | a, c);
  default:
    cannotCompute(op);
  }
}

} // namespace

uint64_t compute(const Instruction &op, uint64_t a, uint64_t b, uint64_t c,
                 uint64_t d) {
  if (op.opcode == Opcode::Selp)
    return c & 1 ? a : b;
  if (op.opcode == Opcode::Cvt)
    return convert(op, a);
  return op.type.kind == 'f' ? computeReal(op, a, b, c)
                             : computeInteger(op, a, b, c, d);
}

} // namespace ds::ptx
