#include "dialect/MaskLogic.h"

#include "dialect/CodeBuilder.h"

#include "mlir/IR/Matchers.h"

#include <map>

namespace ds::ir {
namespace {

/// Makes each op of one block once, so that equal masks are one value.
class MaskSimplifier {
public:
  explicit MaskSimplifier(Block &block)
      : builder(block.getParentOp()->getLoc(),
                block.getParentOp()->getContext()) {}

  /// Null if the op is to stay.
  Value simplify(Operation *op) {
    if (op->getNumResults() != 1 || !op->getResult(0).getType().isInteger(1))
      return {};
    builder.setInsertionPoint(op);
    if (isa<arith::AndIOp>(op))
      return make<arith::AndIOp>(op->getOperand(0), op->getOperand(1));
    if (isa<arith::OrIOp>(op))
      return make<arith::OrIOp>(op->getOperand(0), op->getOperand(1));
    if (Value negated = negatedBy(op->getResult(0)))
      return negate(negated);
    if (auto select = dyn_cast<arith::SelectOp>(op))
      return choose(select.getCondition(), select.getTrueValue(),
                    select.getFalseValue());
    return {};
  }

private:
  static Value negatedBy(Value value) {
    auto op = value.getDefiningOp<arith::XOrIOp>();
    return op && matchPattern(op.getRhs(), m_One()) ? op.getLhs() : Value();
  }

  template <class Logic>
  Value make(Value a, Value b) {
    if (a == b && !std::is_same_v<Logic, arith::XOrIOp>)
      return a;
    Value &result = made[{Logic::getOperationName(), a.getImpl(), b.getImpl()}];
    if (!result)
      result = builder.createOrFold<Logic>(a, b);
    return result;
  }

  Value negate(Value mask) {
    if (!yes)
      yes = builder.integer(1, 1);
    return make<arith::XOrIOp>(mask, yes);
  }

  Value choose(Value test, Value a, Value b) {
    if (Value opposite = negatedBy(test))
      return choose(opposite, b, a);
    if (a == b)
      return a;
    if (b == test || matchPattern(b, m_Zero()))
      return make<arith::AndIOp>(a, test);
    if (a == test || matchPattern(a, m_One()))
      return make<arith::OrIOp>(b, test);
    if (matchPattern(a, m_Zero()))
      return make<arith::AndIOp>(b, negate(test));
    if (matchPattern(b, m_One()))
      return make<arith::OrIOp>(a, negate(test));
    return {};
  }

  CodeBuilder builder;
  Value yes;
  std::map<std::tuple<StringRef, void *, void *>, Value> made;
};

} // namespace

void simplifyMasks(Block &block) {
  MaskSimplifier simplifier(block);
  for (Operation &op : llvm::make_early_inc_range(block)) {
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        simplifyMasks(inner);
    if (Value simpler = simplifier.simplify(&op)) {
      op.getResult(0).replaceAllUsesWith(simpler);
      op.erase();
    }
  }
}

} // namespace ds::ir
