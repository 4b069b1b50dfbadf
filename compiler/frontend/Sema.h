// Builds typed expressions by C's rules, and folds the constant ones. After an
// error it returns an Invalid expression, about which nothing more is said.
#pragma once

#include "compiler/frontend/Ast.h"

#include <map>

namespace ds {

class Sema {
public:
  using Exprs = std::vector<const Expr *>;

  Sema(Operator &op, Diagnostics &diagnostics)
      : op(op), diagnostics(diagnostics) {}

  const Expr *make(Expr expr);
  const Expr *invalid() { return make({}); }
  const Expr *error(Location location, const std::string &message);

  const Expr *constant(Location location, const Type *type, Number value);
  const Expr *name(Location location, Variable &variable);
  const Expr *index(Location location, const Expr *array, const Expr *position);
  const Expr *member(Location location, const Expr *object,
                     std::string_view name);
  const Expr *unary(Location location, Op op, const Expr *operand);
  const Expr *binary(Location location, Op op, const Expr *a, const Expr *b);
  const Expr *conditional(Location location, const Expr *test, const Expr *a,
                          const Expr *b);
  const Expr *comma(Location location, const Expr *a, const Expr *b);
  const Expr *assign(Location location, Op op, const Expr *target,
                     const Expr *value, bool yieldsOldValue = false);
  const Expr *cast(Location location, const Expr *value, const Type *type);
  /// Converts as assignment does, with a warning if that narrows.
  const Expr *convertTo(const Expr *value, const Type *type);
  const Expr *condition(const Expr *test);
  const Expr *call(Location location, Function &callee, Exprs arguments);

  const Expr *builtin(Location location, Builtin which, std::string_view name,
                      const Type *type, Exprs operands = {});
  /// Null if there is no such built-in value.
  const Expr *builtinValue(Location location, std::string_view name);
  const Expr *builtinCall(Location location, std::string_view name,
                          const Exprs &arguments);
  static std::vector<std::string> builtinNames();
  static bool isBuiltinFunction(std::string_view name);

  /// Reports an operand that is not a number. True if it is one.
  bool requireScalar(const Expr *operand);
  /// Notes that the current function does what only `bodies` may.
  void restrict(Location location, uint8_t bodies, std::string message);

  const Type *arrayOf(Location location, const Type *element, uint64_t extent);
  Variable &newVariable(Variable::Kind kind, std::string_view name,
                        Location location, const Type *type);

  Function *function = nullptr; ///< The one being parsed.

  /// The counter of an open loop with a fixed count, in the trip being parsed.
  struct Trip {
    int64_t value = 0;
    bool isInOffset = false; ///< So the loop must be unrolled.
  };
  std::map<const Variable *, Trip> trips;

private:
  const Type *operationType(Location location, Op op, const Expr *a,
                            const Expr *b);
  bool requireAssignable(const Expr *target);
  const Expr *arrayArgument(const Expr *argument, const Variable &parameter);
  const Expr *statistic(Location location, const Expr *feature,
                        std::string_view name);
  const Expr *atTrip(const Expr *expr);
  const Expr *reindex(const Expr *path, const Expr *base);
  const Expr *mathCall(Location location, std::string_view name,
                       const Exprs &arguments);
  const Expr *observeCall(Location location, Exprs arguments);
  const Expr *featureCall(Location location, std::string_view name,
                          Exprs arguments);
  /// The input that `expr` is, or is a part of, unless it is itself derived.
  const Variable *plainInput(const Expr &expr) const;
  /// The same part of the input of that name, which is made if need be.
  const Expr *derivedInput(Location location, const Expr &expr,
                           const std::string &label,
                           std::vector<int64_t> shift);
  const Expr *neighborCall(Location location, const Exprs &arguments);
  const Expr *firstCall(Location location, const Exprs &arguments);
  const Expr *previousCall(Location location, const Exprs &arguments);
  const Expr *earlierQuantile(Location location, const Expr *feature,
                              const Expr *p);
  const Expr *earlierValue(Location location, const Expr *feature,
                           const Recalled &recalled, const std::string &label,
                           const Type *row);
  const Type *statisticType(Location location, const Feature &declared,
                            std::string_view name);
  const Expr *emitCall(Location location, std::string_view name,
                       const Exprs &arguments);
  const Expr *requestValue(Location location, std::string_view name);
  bool requireArguments(Location location, std::string_view name,
                        const Exprs &arguments, size_t least, size_t most);

  Operator &op;
  Diagnostics &diagnostics;
  std::map<std::pair<const Variable *, std::string_view>, Variable *>
      statistics;
  uint64_t historyScalars = 0;
};

/// Why `variable` cannot be assigned; empty if it can.
std::string whyReadOnly(const Variable &variable);

} // namespace ds
