// A builder with short ways to say what generated code says most often.
#pragma once

#include "dialect/Dialect.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace ds::ir {

class CodeBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  template <class OpType, class... Args>
  OpType make(Args &&...args) {
    return OpType::create(*this, std::forward<Args>(args)...);
  }

  Value integer(int64_t value, unsigned bits = 64) {
    return makeConstant(*this, getLoc(), getIntegerType(bits), value);
  }

  void when(Value test, function_ref<void()> then,
            function_ref<void()> otherwise = nullptr) {
    auto branch = make<scf::IfOp>(test, bool(otherwise));
    setInsertionPoint(branch.thenYield());
    then();
    if (otherwise) {
      setInsertionPoint(branch.elseYield());
      otherwise();
    }
    setInsertionPointAfter(branch);
  }
};

} // namespace ds::ir
