// Which values in a record loop can differ between records that run together.
#pragma once

#include "dialect/Dialect.h"

namespace ds::ir {

/// A loop's counter stays uniform even if records leave the loop at different
/// times: those that remain agree on it. Only the loop's results vary then.
class Uniformity {
public:
  explicit Uniformity(Operation *root);

  bool isVarying(Value value) const { return varying.contains(value); }

private:
  void mark(ValueRange values);
  void propagate(OpOperand &use);

  DenseSet<Value> varying;
  SmallVector<Value> pending;
};

/// The values that an operand of an `scf` op flows into; none for a condition
/// or a bound.
SmallVector<Value> receiversOf(OpOperand &use);

} // namespace ds::ir
