// The dialect's total arithmetic, in terms of LLVM's partial ops.
#include "compiler/lower/Lowerings.h"

#include "abi/MathLibrary.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace ds::ir {
namespace {

/// No vector instruction divides integers, but a double holds the quotient of
/// two 32-bit ones closely enough to truncate.
Value divideAsDoubles(Emitter &emitter, Value a, Value b) {
  Type real = emitter.getF64Type();
  Value numerator = emitter.convert<arith::SIToFPOp>(a, real);
  Value quotient = emitter.apply<arith::DivFOp>(
      numerator, emitter.convert<arith::SIToFPOp>(b, real));
  return emitter.convert<arith::FPToSIOp>(quotient, emitter.getI32Type());
}

Value divide(Emitter &emitter, Value a, Value b, bool isUnsigned,
             bool wantsRemainder) {
  using Compare = arith::CmpIPredicate;
  unsigned bits = getElementTypeOrSelf(a).getIntOrFloatBitWidth();
  Value zero = emitter.integer(0, bits), one = emitter.integer(1, bits);
  bool isConstant = matchPattern(b, m_Constant());
  b = emitter.select(emitter.compare(Compare::eq, b, zero), one, b);
  if (isUnsigned)
    return wantsRemainder ? emitter.apply<arith::RemUIOp>(a, b)
                          : emitter.apply<arith::DivUIOp>(a, b);

  // The least integer over -1 would trap, so that case is a negation.
  Value negates = emitter.compare(Compare::eq, b, emitter.integer(-1, bits));
  b = emitter.select(negates, one, b);
  bool usesDoubles = bits == 32 && !isConstant &&
                     (Emitter::isVector(a) || Emitter::isVector(b));
  if (wantsRemainder && !usesDoubles)
    return emitter.apply<arith::RemSIOp>(a, b);
  Value quotient = usesDoubles ? divideAsDoubles(emitter, a, b)
                               : emitter.apply<arith::DivSIOp>(a, b);
  if (wantsRemainder)
    return emitter.subtract(a, emitter.multiply(quotient, b));
  return emitter.select(negates, emitter.subtract(zero, a), quotient);
}

} // namespace

Value lowerDivision(Emitter &emitter, Operation *op, bool isUnsigned) {
  SmallVector<Value> operands = emitter.in(op->getOperands());
  auto routine = [&](Emitter &own, ValueRange given) {
    return divide(own, given[0], given[1], isUnsigned, isa<RemOp>(op));
  };
  // LLVM multiplies in place of dividing by a constant.
  if (matchPattern(operands[1], m_Constant()))
    return routine(emitter, operands);
  return emitter.outline(op->getName().getStringRef() + Twine(int(isUnsigned)),
                         operands, routine);
}

// LLVM's own saturating conversions are done lane by lane on x86.
Value lowerOp(Emitter &emitter, SaturateOp op) {
  using Compare = arith::CmpFPredicate;
  Value x = emitter.in(op.getOperand());
  if (op.getOperand().getType().isF16())
    x = emitter.convert<arith::ExtFOp>(x, emitter.getF32Type());
  unsigned bits = op.getType().getIntOrFloatBitWidth();
  bool isUnsigned = op.getIsUnsigned();
  auto real = [&](double value) -> Value {
    return emitter.make<arith::ConstantOp>(
        emitter.getFloatAttr(getElementTypeOrSelf(x), value));
  };
  double limit = std::ldexp(1.0, int(isUnsigned ? bits : bits - 1));
  Value least = real(isUnsigned ? 0 : -limit);
  Value isAbove = emitter.compare(Compare::OGE, x, real(limit));
  x = emitter.select(emitter.compare(Compare::OLT, x, real(limit)), x, real(0));
  x = emitter.select(emitter.compare(Compare::OGT, x, least), x, least);
  Value converted = isUnsigned
                        ? emitter.convert<arith::FPToUIOp>(x, op.getType())
                        : emitter.convert<arith::FPToSIOp>(x, op.getType());
  APInt greatest =
      isUnsigned ? APInt::getMaxValue(bits) : APInt::getSignedMaxValue(bits);
  return emitter.select(isAbove, emitter.integer(greatest.getSExtValue(), bits),
                        converted);
}

Value lowerOp(Emitter &emitter, MathOp op) {
  SmallVector<Value> arguments = emitter.in(op.getArguments());
  bool isWide = llvm::any_of(arguments, Emitter::isVector);
  for (Value &argument : arguments)
    argument = isWide ? emitter.spread(argument) : argument;
  Type type = arguments[0].getType();
  if (op.isInline())
    return emitter.intrinsic(("llvm." + op.getFunction()).str(), type,
                             arguments);

  bool isSingle = op.getType().isF32();
  std::string name = ((op.getGpu() ? "gpu." : "") + op.getFunction() +
                      (isSingle ? ".f32" : ".f64"))
                         .str();
  auto callOn = [&](const Twine &symbol, function_ref<Value(Value)> part) {
    SmallVector<Value> parts = llvm::map_to_vector(arguments, part);
    return emitter.callImport(symbol, parts[0].getType(), parts);
  };
  if (!isWide)
    return emitter.callImport(name, type, arguments);
  if (op.getGpu() || !findMathFunction(op.getFunction())->hasVectors)
    return emitter.fromLanes([&](unsigned lane) {
      return callOn(name, [&](Value all) { return emitter.lane(all, lane); });
    });
  // The library's vectors may be twice or half as long as ours.
  int64_t width = emitter.vectors == Isa::Avx512
                      ? emitter.lanes
                      : registerBytes(emitter.vectors) / (isSingle ? 4 : 8);
  SmallVector<Value> results;
  for (int64_t first = 0; first < emitter.lanes; first += width)
    results.push_back(callOn(name + "x" + Twine(width), [&](Value all) {
      return emitter.slice(all, all, first, width);
    }));
  return emitter.slice(results.front(), results.back(), 0, emitter.lanes);
}

} // namespace ds::ir
