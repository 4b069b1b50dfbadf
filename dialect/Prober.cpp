#include "dialect/Prober.h"

#include "mlir/IR/Matchers.h"

namespace ds::ir {

Prober::Prober(Block &block, ArrayRef<int32_t> fields)
    : builder(block.getParentOp()->getLoc(), &block, block.end()),
      fields(fields), yes(builder.integer(1, 1)),
      wanted(builder.integer(0, 1)) {}

Value Prober::run(RecordsOp records) {
  visit(*records.getBody());
  return matchPattern(wanted, m_One()) ? Value() : wanted;
}

Value Prober::both(Value a, Value b) {
  return builder.createOrFold<arith::AndIOp>(a, b);
}

Value Prober::either(Value a, Value b) {
  return builder.createOrFold<arith::OrIOp>(a, b);
}

Prober::Possible Prober::possible(Value test) {
  if (Value exact = known.lookupOrNull(test))
    return {exact, builder.createOrFold<arith::XOrIOp>(exact, yes)};
  return partly.lookup_or(test, Possible{yes, yes});
}

Prober::Possible Prober::choose(Possible test, Possible a, Possible b) {
  auto blend = [&](Value ifTrue, Value ifFalse) {
    Value taken = both(test.isTrue, ifTrue);
    return either(taken, both(test.isFalse, ifFalse));
  };
  return {blend(a.isTrue, b.isTrue), blend(a.isFalse, b.isFalse)};
}

bool Prober::isComputable(Operation *op) const {
  if (auto read = dyn_cast<ReadOp>(op);
      read && !llvm::is_contained(fields, int32_t(read.getField())))
    return false;
  if (auto math = dyn_cast<MathOp>(op); math && !math.isInline())
    return false;
  // `ds.any` speaks of other records too, and `ds.live` is no help.
  return op->getNumResults() == 1 && op->getNumRegions() == 0 &&
         isMemoryEffectFree(op) && !isa<AnyOp, LiveOp>(op) &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return known.contains(operand); });
}

void Prober::visitLogic(Operation *op) {
  Possible a = possible(op->getOperand(0)), b = possible(op->getOperand(1));
  Possible result;
  if (isa<arith::AndIOp>(op))
    result = {both(a.isTrue, b.isTrue), either(a.isFalse, b.isFalse)};
  else if (isa<arith::OrIOp>(op))
    result = {either(a.isTrue, b.isTrue), both(a.isFalse, b.isFalse)};
  else if (isa<arith::XOrIOp>(op))
    result = choose(a, {b.isFalse, b.isTrue}, b);
  else
    result = choose(a, b, possible(op->getOperand(2)));
  partly[op->getResult(0)] = result;
}

/// What a loop carries, or a branch yields, is unknown.
void Prober::visit(Block &block) {
  for (Operation &op : block) {
    auto masked = dyn_cast<MaskedOp>(op);
    if (isComputable(&op)) {
      builder.clone(op, known);
    } else if (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp>(
                   op)) {
      if (op.getResult(0).getType().isInteger(1))
        visitLogic(&op);
    } else if (auto append = dyn_cast<AppendOp>(op)) {
      wanted = either(wanted, possible(append.getKept()).isTrue);
    } else if (masked && !isa<StoreOp>(op)) {
      Value mask = masked.getMask();
      wanted = either(wanted, mask ? possible(mask).isTrue : yes);
    }
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        visit(inner);
  }
}

} // namespace ds::ir
