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
  if (isa<scf::ConditionOp>(user) && use.getOperandNumber() == 0)
    mark(user->getParentOp()->getResults());
  else if (isa<scf::ConditionOp, scf::YieldOp, scf::WhileOp, scf::ForOp>(user))
    mark(receiversOf(use));
  else if (!isa<AnyOp>(user))
    mark(user->getResults());
}

SmallVector<Value> receiversOf(OpOperand &use) {
  Operation *user = use.getOwner();
  unsigned position = use.getOperandNumber();
  bool isYield = isa<scf::YieldOp>(user);
  Operation *target = isYield ? user->getParentOp() : user;

  if (auto condition = dyn_cast<scf::ConditionOp>(user);
      condition && position > 0) {
    scf::WhileOp loop = condition.getParentOp();
    return {loop.getAfterArguments()[position - 1],
            loop.getResult(position - 1)};
  }
  if (auto loop = dyn_cast<scf::WhileOp>(target))
    return {loop.getBeforeArguments()[position]};
  if (auto loop = dyn_cast<scf::ForOp>(target)) {
    unsigned bounds = isYield ? 0 : loop.getNumControlOperands();
    if (position >= bounds)
      return {loop.getRegionIterArg(position - bounds),
              loop.getResult(position - bounds)};
  }
  if (isYield)
    return {target->getResult(position)};
  return {};
}

} // namespace ds::ir
