// Asks whether a record could have any effect, knowing only some of its fields,
// by evaluating a loop's body in three-valued logic. It calls no math function.
#pragma once

#include "dialect/CodeBuilder.h"

#include "mlir/IR/IRMapping.h"

namespace ds::ir {

class Prober {
public:
  /// Writes at the end of `block`.
  Prober(Block &block, ArrayRef<int32_t> fields);

  /// Null if no record can be ruled out.
  Value run(RecordsOp records);

private:
  struct Possible {
    Value isTrue, isFalse;
  };

  Value both(Value a, Value b);
  Value either(Value a, Value b);
  Possible possible(Value test);
  Possible choose(Possible test, Possible a, Possible b);
  bool isComputable(Operation *op) const;
  void visitLogic(Operation *op);
  void visit(Block &block);

  CodeBuilder builder;
  ArrayRef<int32_t> fields;
  IRMapping known;
  DenseMap<Value, Possible> partly;
  Value yes, wanted;
};

} // namespace ds::ir
