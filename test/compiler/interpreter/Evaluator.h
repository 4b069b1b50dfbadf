// Walks the bodies of one operator. A fault is thrown, as an InterpreterFault.
#pragma once

#include "test/compiler/interpreter/Interpreter.h"
#include "test/compiler/interpreter/Tally.h"

namespace ds {

class Evaluator {
public:
  using Numbers = std::vector<Number>;

  Evaluator(const Operator &op, const test::Block &input);

  /// Runs a body afresh, with its outputs at zero.
  void run(const Function &body, int64_t fuelUnits);
  FeatureSet finishFeatures();

  /// The scalars of each variable that is not a constant.
  std::map<const Variable *, Numbers> storage;
  /// What a `record` body is told.
  std::optional<int64_t> record;
  int64_t index = 0;
  /// What a `block` body is told.
  int64_t elementCount = 0;
  std::function<void(int64_t)> onEmit;

private:
  enum class Flow : uint8_t { Next, Break, Continue, Return };

  /// Scalars [offset, offset + type->scalars) of an object.
  struct Reference {
    Numbers *object = nullptr;
    uint64_t offset = 0;
    const Type *type = nullptr;
  };

  Flow execute(const Stmt &stmt);
  Flow executeFrom(const Stmt &owner, size_t first);
  Flow executeLoop(const Stmt &loop);
  Flow executeSwitch(const Stmt &stmt);
  Numbers evaluate(const Expr &expr);
  Number scalar(const Expr &expr) { return evaluate(expr)[0]; }
  Reference locate(const Expr &expr);
  Numbers assign(const Expr &expr);
  Numbers call(const Expr &expr);
  void observe(const Expr &expr);
  Number builtin(const Expr &expr);
  Number combine(const Expr &at, const Type &type, Number a, Number b);
  void append(const Expr &expr);
  int64_t checkedIndex(const Expr &index, uint64_t extent);
  [[noreturn]] void fault(Location location) const;
  static Numbers read(const Reference &from);
  static void write(const Reference &to, const Numbers &values);

  const Operator &op;
  const test::Block &input;
  FeatureSet features;
  std::vector<std::vector<Tally>> tallies;
  std::map<const Variable *, Reference> references;
  std::deque<Numbers> temporaries;
  Numbers returned;
  int64_t fuel = 0;
  int64_t draws = 0;
  int64_t appended = 0;
  /// A `block` body sums as a `record` body does if it is a loop over records.
  const Variable *recordCounter = nullptr;
};

} // namespace ds
