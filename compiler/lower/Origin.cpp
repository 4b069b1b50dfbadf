// As runtime/model/Origin.h.
#include "runtime/model/Origin.h"
#include "compiler/lower/Lowerings.h"

namespace ds::ir {
namespace {

using FloatCompare = arith::CmpFPredicate;

struct Moved {
  Value shift, before, after; ///< The last two are sums of deviations.
};

Moved recentre(Emitter &emitter, const CentredSums &sums, Value weights,
               Value weight, Value moves) {
  Type type = sums.value.getType();
  auto flip = [&](Value origin) {
    if (!sums.isComplemented)
      return origin;
    return emitter.convert<arith::BitcastOp>(
        emitter.apply<arith::XOrIOp>(
            emitter.convert<arith::BitcastOp>(origin, emitter.getI64Type()),
            emitter.integer(-1)),
        emitter.getF64Type());
  };
  Value origin = flip(emitter.load(type, sums.origin));
  Value before = emitter.load(type, sums.deviations);
  Value term = emitter.apply<arith::MulFOp>(
      emitter.apply<arith::SubFOp>(sums.value, origin), weight);
  Value mean = emitter.apply<arith::AddFOp>(
      origin, emitter.apply<arith::DivFOp>(
                  emitter.apply<arith::AddFOp>(before, term),
                  emitter.apply<arith::AddFOp>(weights, weight)));
  Value isFinite = emitter.both(
      emitter.compare(FloatCompare::OLT, mean, emitter.real(INFINITY)),
      emitter.compare(FloatCompare::OGT, mean, emitter.real(-INFINITY)));
  Value shift = emitter.select(
      isFinite, emitter.apply<arith::SubFOp>(mean, origin), emitter.real(0));
  Value after = emitter.apply<arith::SubFOp>(
      before, emitter.apply<arith::MulFOp>(weights, shift));
  emitter.store(
      flip(emitter.select(emitter.both(moves, isFinite), mean, origin)),
      sums.origin);
  emitter.store(emitter.select(moves, after, before), sums.deviations);
  return {shift, before, after};
}

} // namespace

Value outgrows(Emitter &emitter, Value before, Value after) {
  auto bitsOf = [&](Value real) {
    return emitter.convert<arith::BitcastOp>(real, emitter.getI64Type());
  };
  Value changed = emitter.apply<arith::ShRUIOp>(
      emitter.apply<arith::XOrIOp>(bitsOf(before), bitsOf(after)),
      emitter.integer(alikeWeightBits));
  return emitter.compare(arith::CmpIPredicate::ne, changed, emitter.integer(0));
}

void followMean(Emitter &emitter, ArrayRef<CentredSums> sums, Value products,
                Value weights, Value weight, Value counts) {
  Value hasGrown =
      outgrows(emitter, weights, emitter.apply<arith::AddFOp>(weights, weight));
  emitter.rarely(emitter.any(hasGrown), [&] {
    Value moves = emitter.both(
        emitter.both(hasGrown, counts),
        emitter.compare(FloatCompare::UNE, weights, emitter.real(0)));
    Moved x = recentre(emitter, sums.front(), weights, weight, moves);
    Moved y = sums.size() == 1
                  ? x
                  : recentre(emitter, sums.back(), weights, weight, moves);
    Value old = emitter.load(weights.getType(), products);
    Value moved = emitter.apply<arith::AddFOp>(
        emitter.apply<arith::MulFOp>(y.shift, x.before),
        emitter.apply<arith::MulFOp>(x.shift, y.after));
    emitter.store(
        emitter.select(moves, emitter.apply<arith::SubFOp>(old, moved), old),
        products);
  });
}

} // namespace ds::ir
