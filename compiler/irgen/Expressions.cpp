// Scalar expressions and built-in functions. Nothing here has undefined
// behavior in LLVM's sense, whatever its operands.
#include "compiler/frontend/ScatterOperator.h"
#include "compiler/irgen/BodyGen.h"
#include "runtime/support/Text.h"

namespace ds {

namespace arith = mlir::arith;
using Compare = arith::CmpFPredicate;

Value BodyGen::constant(const Type &type, Number number) {
  if (type.isFloat())
    return make<arith::ConstantOp>(getFloatAttr(typeOf(type), number.real));
  return integer(number.integer, type.bits());
}

void BodyGen::discard(const Expr &expr) {
  if (expr.type->isScalar()) {
    value(expr);
  } else if (slot.bound->scatter && expr.kind == Expr::Call &&
             expr.function->name == scatterName) {
    scatter(expr);
  } else if (expr.type->kind != Type::Void || expr.kind == Expr::Call) {
    place(expr);
  } else if (expr.kind == Expr::BuiltinCall) {
    builtin(expr);
  } else if (expr.kind == Expr::Conditional) {
    when(
        condition(expr[0]), [&] { discard(expr[1]); },
        [&] { discard(expr[2]); });
  } else {
    for (const Expr *operand : expr.operands)
      discard(*operand);
  }
}

Value BodyGen::condition(const Expr &expr) {
  if (expr.kind == Expr::Unary && expr.op == Op::Not)
    return make<arith::XOrIOp>(condition(expr[0]), truth(true));
  if (expr.kind == Expr::Binary && (expr.op == Op::And || expr.op == Op::Or)) {
    auto second = [&] { return condition(expr[1]); };
    auto settled = [&] { return truth(expr.op == Op::Or); };
    Value first = condition(expr[0]);
    return expr.op == Op::And ? choose(first, second, settled)
                              : choose(first, settled, second);
  }
  if (expr.kind == Expr::Binary && isComparison(expr.op)) {
    Value first = value(expr[0]);
    return compare(expr.op, *expr[0].type, first, value(expr[1]));
  }
  Value number = value(expr);
  return compare(Op::NotEqual, *expr.type, number, constant(*expr.type, {}));
}

Value BodyGen::value(const Expr &expr) {
  const Type &type = *expr.type;
  if ((expr.kind == Expr::Unary || expr.kind == Expr::Binary) &&
      expr.op >= Op::Less && expr.op != Op::Negate && expr.op != Op::Complement)
    return make<arith::ExtUIOp>(typeOf(type), condition(expr));
  switch (expr.kind) {
  case Expr::Constant:
    return constant(type, expr.value);
  case Expr::Unary: {
    Value operand = value(expr[0]);
    if (type.isFloat())
      return make<arith::NegFOp>(operand);
    if (expr.op == Op::Negate)
      return make<arith::SubIOp>(constant(type, {}), operand);
    return make<arith::XOrIOp>(operand, constant(type, {-1}));
  }
  case Expr::Binary: {
    Value first = value(expr[0]);
    return arithmetic(expr.op, type, first, value(expr[1]), expr.location);
  }
  case Expr::Conditional:
    return choose(
        condition(expr[0]), [&] { return value(expr[1]); },
        [&] { return value(expr[2]); });
  case Expr::Comma:
    discard(expr[0]);
    return value(expr[1]);
  case Expr::Cast:
    // So that a statistic does not count a missing integer.
    if (const Variable *root = expr[0].root();
        root && root->kind == Variable::Input && type.isFloat() &&
        !expr[0].type->isFloat())
      return loadInput(place(expr[0]), type);
    return convert(value(expr[0]), *expr[0].type, type);
  case Expr::Assign:
    return assign(expr);
  case Expr::BuiltinCall:
    return builtin(expr);
  default:
    return load(place(expr));
  }
}

Value BodyGen::assign(const Expr &expr) {
  Place target = place(expr[0]);
  // The value before its last conversion, which could hide a NaN.
  const Expr &source = expr.op == Op::None && expr[1].kind == Expr::Cast &&
                               expr[1][0].type->isFloat()
                           ? expr[1][0]
                           : expr[1];
  Value wide = value(source);
  Value old;
  if (expr.op != Op::None) {
    old = load(target);
    wide =
        arithmetic(expr.op, *source.type,
                   convert(old, *expr.type, *source.type), wide, expr.location);
  }
  Value result = convert(wide, *source.type, *expr.type);

  if (expr[0].root()->kind != Variable::Param || !source.type->isFloat()) {
    store(result, target);
  } else {
    uint32_t site =
        addSite(Site::Kind::Warning, expr.location,
                "NaN was assigned to the param " +
                    quote(target.variable->name) + ", which keeps its value");
    when(
        classify("isnan", wide), [&] { make<ir::NotifyOp>(site); },
        [&] { store(result, target); });
    result = load(target);
  }
  return expr.yieldsOldValue ? old : result;
}

Value BodyGen::arithmetic(Op operation, const Type &type, Value a, Value b,
                          Location at) {
  bool isReal = type.isFloat();
  if (!isReal && (operation == Op::Divide || operation == Op::Remainder))
    check(compare(Op::NotEqual, type, b, constant(type, {})), at,
          "integer division by zero", integer(0));
  if (operation == Op::ShiftLeft || operation == Op::ShiftRight)
    b = make<arith::AndIOp>(b, constant(type, {type.bits() - 1}));
  switch (operation) {
  case Op::Add:
    return isReal ? Value(make<arith::AddFOp>(a, b))
                  : make<arith::AddIOp>(a, b);
  case Op::Subtract:
    return isReal ? Value(make<arith::SubFOp>(a, b))
                  : make<arith::SubIOp>(a, b);
  case Op::Multiply:
    return isReal ? Value(make<arith::MulFOp>(a, b))
                  : make<arith::MulIOp>(a, b);
  case Op::Divide:
    return isReal ? Value(make<arith::DivFOp>(a, b))
                  : make<ir::DivOp>(a, b, type.isUnsigned());
  case Op::Remainder:
    return make<ir::RemOp>(a, b, type.isUnsigned());
  case Op::ShiftLeft:
    return make<arith::ShLIOp>(a, b);
  case Op::ShiftRight:
    return type.isUnsigned() ? Value(make<arith::ShRUIOp>(a, b))
                             : make<arith::ShRSIOp>(a, b);
  case Op::BitAnd:
    return make<arith::AndIOp>(a, b);
  case Op::BitOr:
    return make<arith::OrIOp>(a, b);
  default:
    return make<arith::XOrIOp>(a, b);
  }
}

Value BodyGen::compare(Op operation, const Type &type, Value a, Value b) {
  using enum arith::CmpIPredicate;
  using enum Compare;
  // In the order of Op.
  static constexpr Compare ofReals[] = {OLT, OLE, OGT, OGE, OEQ, UNE};
  static constexpr arith::CmpIPredicate ofIntegers[2][6] = {
      {slt, sle, sgt, sge, eq, ne}, {ult, ule, ugt, uge, eq, ne}};
  size_t which = size_t(operation) - size_t(Op::Less);
  if (type.isFloat())
    return make<arith::CmpFOp>(ofReals[which], a, b);
  return make<arith::CmpIOp>(ofIntegers[type.isUnsigned()][which], a, b);
}

Value BodyGen::convert(Value from, const Type &source, const Type &target) {
  mlir::Type type = typeOf(target);
  if (target.isBool && !source.isBool)
    return make<arith::ExtUIOp>(
        type, compare(Op::NotEqual, source, from, constant(source, {})));
  if (type == from.getType())
    return from;
  bool grows = target.bits() > source.bits();
  if (source.isFloat() && target.isFloat())
    return grows ? Value(make<arith::ExtFOp>(type, from))
                 : make<arith::TruncFOp>(type, from);
  if (source.isFloat())
    return make<ir::SaturateOp>(type, from, target.isUnsigned());
  if (target.isFloat())
    return source.isUnsigned() ? Value(make<arith::UIToFPOp>(type, from))
                               : make<arith::SIToFPOp>(type, from);
  if (!grows)
    return make<arith::TruncIOp>(type, from);
  return source.isUnsigned() ? Value(make<arith::ExtUIOp>(type, from))
                             : make<arith::ExtSIOp>(type, from);
}

Value BodyGen::classify(std::string_view name, Value x) {
  if (name == "isnan")
    return make<arith::CmpFOp>(Compare::UNO, x, x);
  bool isSingle = x.getType().isF32();
  const Type &type = *scalarType(isSingle ? ScalarType::F32 : ScalarType::F64);
  if (name == "signbit") {
    const Type &bits = *(isSingle ? intType() : longType());
    return make<arith::AndIOp>(make<arith::CmpFOp>(Compare::ORD, x, x),
                               compare(Op::Less, bits,
                                       make<arith::BitcastOp>(typeOf(bits), x),
                                       constant(bits, {})));
  }
  Value magnitude = make<ir::MathOp>(x.getType(), "fabs", x);
  Value bounded = compare(name == "isinf" ? Op::Equal : Op::Less, type,
                          magnitude, constant(type, {0, HUGE_VAL}));
  if (name != "isnormal")
    return bounded;
  Value least = constant(type, {0, isSingle ? 0x1p-126 : 0x1p-1022});
  return make<arith::AndIOp>(bounded,
                             compare(Op::GreaterEqual, type, magnitude, least));
}

Value BodyGen::math(const Expr &expr) {
  llvm::SmallVector<Value> in;
  for (const Expr *operand : expr.operands)
    in.push_back(value(*operand));
  locate(expr.location);
  const Type &type = *expr[0].type;
  std::string_view name = expr.name;
  Value zero = constant(type, {});
  auto select = [&](Value test, Value a, Value b) -> Value {
    return make<arith::SelectOp>(test, a, b);
  };
  if (name == "abs")
    return select(compare(Op::Less, type, in[0], zero),
                  make<arith::SubIOp>(zero, in[0]), in[0]);
  if (!expr.type->isFloat())
    return make<arith::ExtUIOp>(typeOf(*expr.type), classify(name, in[0]));
  if (name == "fmin" || name == "fmax")
    return select(classify("isnan", in[0]), in[1],
                  select(compare(name == "fmin" ? Op::Less : Op::Greater, type,
                                 in[1], in[0]),
                         in[1], in[0]));
  if (name == "fdim")
    return select(compare(Op::LessEqual, type, in[0], in[1]), zero,
                  make<arith::SubFOp>(in[0], in[1]));
  if (name == "copysign")
    in[1] = select(classify("isnan", in[1]), zero, in[1]);
  return make<ir::MathOp>(typeOf(type), name, in);
}

/// SplitMix64, started from a scrambled key and read at place `number`.
Value BodyGen::hash(Value key, Value number) {
  auto times = [&](Value z, uint64_t factor) -> Value {
    return make<arith::MulIOp>(z, integer(int64_t(factor)));
  };
  auto fold = [&](Value z, int64_t shift) -> Value {
    return make<arith::XOrIOp>(z, make<arith::ShRUIOp>(z, integer(shift)));
  };
  auto mix = [&](Value z) {
    z = times(fold(z, 30), 0xBF58476D1CE4E5B9);
    return fold(times(fold(z, 27), 0x94D049BB133111EB), 31);
  };
  Value seed = mix(key);
  return mix(
      make<arith::AddIOp>(seed, times(make<arith::AddIOp>(number, integer(1)),
                                      0x9E3779B97F4A7C15)));
}

Value BodyGen::next(const Place &counter) {
  Value current = load(counter);
  store(make<arith::AddIOp>(current, integer(1)), counter);
  return current;
}

Value BodyGen::random() {
  Value bits = integer(int64_t(op.randomKey()));
  bits = hash(bits, make<ir::StepOp>());
  bits = hash(bits, make<ir::RankOp>());
  bits = hash(bits, next(draws));
  bits = hash(bits, kind == RecordBody ? make<ir::IndexOp>() : integer(0));
  // The top 52 bits become the fraction of a number from 1 to 2.
  bits = make<arith::OrIOp>(make<arith::ShRUIOp>(bits, integer(12)),
                            integer(0x3FF0000000000000));
  return make<arith::SubFOp>(make<arith::BitcastOp>(getF64Type(), bits),
                             constant(*doubleType(), {0, 1}));
}

void BodyGen::emit(const Expr &expr) {
  if (kind == RecordBody) {
    make<ir::EmitOp>(Value());
    return;
  }
  bool marshals = expr.is(Builtin::Marshal);
  Value given = marshals ? value(expr[0]) : checkedRecord(expr[0], "the block");
  if (!marshals)
    store(given, lastRecord);
  Value position = next(emitted);
  check(compare(Op::Less, *longType(), position, make<ir::CountOp>()),
        expr.location,
        "the result cannot be longer than element_count, which is {}",
        position);
  if (marshals)
    make<ir::PutOp>(slot.service, given, position);
  else
    make<ir::EmitOp>(given);
}

llvm::SmallVector<Value> BodyGen::reals(const Expr &expr) {
  if (expr.type->kind != Type::Array)
    return {value(expr)};
  Place whole = place(expr);
  const Type &type = expr.type->innermost();
  bool isInput = whole.variable && whole.variable->kind == Variable::Input;
  llvm::SmallVector<Value> all;
  for (uint64_t i = 0; i < expr.type->extent; ++i) {
    Place one = part(whole, &type, i);
    // So that a statistic does not count a missing integer.
    all.push_back(isInput && !type.isFloat()
                      ? loadInput(one, *doubleType())
                      : convert(load(one), type, *doubleType()));
  }
  return all;
}

void BodyGen::observe(const Expr &expr) {
  Place first = place(expr[0]);
  Value feature = first.arrays.begin()->second;
  llvm::SmallVector<Value> values = reals(expr[1]), label;
  bool isWeighted = op.features[expr[0].root()->index].empty.weighted;
  Value weight = isWeighted && expr.operands.size() > 2
                     ? value(expr[2])
                     : constant(*doubleType(), {0, 1});
  if (expr.operands.size() > 3)
    label = reals(expr[3]);
  for (uint64_t i = 0, pair = 0; i < values.size(); ++i) {
    Value element = part(first, first.type, i).offset;
    make<ir::ObserveOp>(feature, element, values[i], weight, Value());
    if (!label.empty())
      make<ir::LocateOp>(feature, element, values[i], weight, label, Value());
    for (uint64_t later = i + 1; later < values.size(); ++later)
      make<ir::CovaryOp>(feature, pair++, values[i], values[later], weight,
                         Value());
  }
}

void BodyGen::scatter(const Expr &call) {
  const auto &[row, shares] = *slot.bound->scatter;
  llvm::SmallVector<int8_t> sums;
  for (Sums each : llvm::drop_begin(row))
    sums.push_back(int8_t(each.bits));
  llvm::SmallVector<Value> in;
  for (const Expr *operand : call.operands)
    in.push_back(value(*operand));
  make<ir::ScatterOp>(slot.service, shares, sums, in[0], in[1], in[2], in[3],
                      mlir::ValueRange(in).drop_front(4), Value());
}

Value BodyGen::builtin(const Expr &expr) {
  switch (expr.builtin) {
  case Builtin::Math:
    return math(expr);
  case Builtin::Emit:
  case Builtin::Marshal:
    emit(expr);
    return {};
  case Builtin::Observe:
    observe(expr);
    return {};
  case Builtin::Quantile: {
    Place element = place(expr[0]);
    return make<ir::QuantileOp>(element.arrays.begin()->second, element.offset,
                                value(expr[1]));
  }
  case Builtin::Signal:
    make<ir::NotifyOp>(
        addSite(Site::Kind::Signal, expr.location, std::string(expr.name)));
    return {};
  case Builtin::Range: {
    Value lo = value(expr[0]), hi = value(expr[1]);
    make<ir::RangeOp>(named(*expr.variable).arrays.begin()->second, lo, hi);
    return {};
  }
  case Builtin::Random:
    return random();
  case Builtin::Hash: {
    Value key = value(expr[0]);
    return hash(key, value(expr[1]));
  }
  case Builtin::Step:
    return make<ir::StepOp>();
  case Builtin::Rank:
    return convert(make<ir::RankOp>(), *longType(), *intType());
  case Builtin::Index:
    return make<ir::IndexOp>();
  case Builtin::ElementCount:
    return make<ir::CountOp>();
  }
  llvm_unreachable("every built-in is handled");
}

} // namespace ds
