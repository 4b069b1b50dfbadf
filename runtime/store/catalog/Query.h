// Conditions on steps, such as `max(T) > 1500 and step >= 100`, that the index
// can answer, and on their records. docs/commands.md gives the grammar.
#pragma once

#include "runtime/model/StepEntry.h"

#include <cmath>

namespace ds {

/// The steps for which the condition holds. A step that lacks something that
/// the condition needs does not match; a name that no step has is an error.
Expected<std::vector<const StepEntry *>>
selectSteps(const std::string &condition, const std::vector<StepEntry> &steps);

namespace query {

/// NaN stands for "unknown", as NULL does in SQL, and spreads the same way.
using Value = long double;

enum class Operator : uint8_t {
  Or,
  And,
  Less,
  AtMost,
  Greater,
  AtLeast,
  Equal,
  Unequal,
  Add,
  Subtract,
  Multiply,
  Divide
};

inline bool compares(Operator op) {
  return op >= Operator::Less && op <= Operator::Unequal;
}

template <class Real>
bool isTrue(Real value) {
  return value < 0 || value > 0;
}

/// Calls `visit` with the function that `op` stands for.
template <class Real, class Visit>
auto withOperator(Operator op, Visit visit) {
  auto comparing = [&](auto holds) {
    return visit([=](Real a, Real b) -> Real {
      return std::isunordered(a, b) ? NAN : holds(a, b);
    });
  };
  switch (op) {
  case Operator::Or:
    return visit(
        [](Real a, Real b) { return isTrue(a) || isTrue(b) ? 1 : a + b; });
  case Operator::And:
    return visit([](Real a, Real b) -> Real {
      return a == 0 || b == 0 ? 0 : std::isunordered(a, b) ? NAN : 1;
    });
  case Operator::Less:
    return comparing(std::less());
  case Operator::AtMost:
    return comparing(std::less_equal());
  case Operator::Greater:
    return comparing(std::greater());
  case Operator::AtLeast:
    return comparing(std::greater_equal());
  case Operator::Equal:
    return comparing(std::equal_to());
  case Operator::Unequal:
    return comparing(std::not_equal_to());
  case Operator::Add:
    return visit(std::plus<Real>());
  case Operator::Subtract:
    return visit(std::minus<Real>());
  case Operator::Multiply:
    return visit(std::multiplies<Real>());
  case Operator::Divide:
    break;
  }
  return visit(std::divides<Real>());
}

struct Reference {
  std::string name;
  std::optional<size_t> component;
};

struct Term;
/// `not a` is `a == 0`, and `-a` is `-1 * a`.
struct Operation {
  Operator op;
  std::vector<Term> operands; ///< Two.
};
using OfStep = std::function<Value(const StepEntry &)>;

/// A Reference is to a record's field.
struct Term {
  std::variant<Value, OfStep, Reference, Operation> form;
};

/// A condition that may also name the record fields of `steps`. Names may leave
/// out `group` or, if that is empty, the one group that has them all.
Expected<Term> parseForRecords(const std::string &condition,
                               const std::vector<StepEntry> &steps,
                               const std::string &group);

/// The full names of the record fields that it reads.
std::vector<std::string> fieldsOf(const Term &term);

/// Works out all that the step alone decides, which leaves no OfStep, and no
/// Reference to a field that it lacks.
Term settle(const Term &term, const StepEntry &step);

} // namespace query
} // namespace ds
