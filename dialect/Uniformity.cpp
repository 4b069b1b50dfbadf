#include "dialect/Uniformity.h"

namespace ds::ir {

Uniformity::Uniformity(Operation *root) {
  // Each record has its own copy of a variable.
  root->walk([&](Operation *op) {
    if (op->hasTrait<Varying>() || isa<VarOp>(op))
      mark(op->getResults());
  });
  while (!pending.empty())
    for (OpOperand &use : pending.pop_back_val().getUses())
      propagate(use);
}

void Uniformity::mark(ValueRange values) {
  for (Value value : values)
    if (varying.insert(value).second)
      pending.push_back(value);
}

void Uniformity::propagate(OpOperand &use) {
  Operation *user = use.getOwner();
  unsigned position = use.getOperandNumber();
  bool isYield = isa<scf::YieldOp>(user);
  Operation *target = isYield ? user->getParentOp() : user;

  if (auto condition = dyn_cast<scf::ConditionOp>(user)) {
    scf::WhileOp loop = condition.getParentOp();
    if (position == 0)
      mark(loop.getResults());
    else
      mark({loop.getAfterArguments()[position - 1],
            loop.getResult(position - 1)});
  } else if (auto loop = dyn_cast<scf::WhileOp>(target)) {
    mark(loop.getBeforeArguments()[position]);
  } else if (auto counted = dyn_cast<scf::ForOp>(target)) {
    unsigned bounds = isYield ? 0 : counted.getNumControlOperands();
    if (position >= bounds)
      mark({counted.getRegionIterArg(position - bounds),
            counted.getResult(position - bounds)});
  } else if (isYield) {
    mark(target->getResult(position));
  } else if (!isa<AnyOp>(user)) {
    mark(user->getResults());
  }
}

} // namespace ds::ir
