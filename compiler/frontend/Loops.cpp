#include "compiler/frontend/Loops.h"

#include <algorithm>

namespace ds {
namespace {

/// Keeps all arithmetic on counters far from overflow.
bool isModest(int64_t value) {
  return value > -(int64_t(1) << 40) && value < int64_t(1) << 40;
}

std::optional<int64_t> modestConstant(const Expr &expr) {
  if (expr.kind == Expr::Constant && expr.type->isInteger() &&
      isModest(expr.value.integer) &&
      !(expr.type->isUnsigned() && expr.value.integer < 0))
    return expr.value.integer;
  return std::nullopt;
}

/// Looks through integer conversions that drop no bits.
const Expr *withoutWidening(const Expr *expr) {
  while (expr->kind == Expr::Cast && expr->type->isInteger() &&
         !expr->type->isBool && (*expr)[0].type->isInteger() &&
         expr->type->bits() >= (*expr)[0].type->bits())
    expr = expr->operands[0];
  return expr;
}

bool names(const Expr &expr, const Variable &variable) {
  const Expr &inner = *withoutWidening(&expr);
  return inner.kind == Expr::Name && inner.variable == &variable;
}

/// `c` for `... + c` or `... += c`, and `-c` for a subtraction.
std::optional<int64_t> addend(const Expr &expr) {
  std::optional<int64_t> amount = modestConstant(expr[1]);
  if (!amount || (expr.op != Op::Add && expr.op != Op::Subtract))
    return std::nullopt;
  return expr.op == Op::Add ? *amount : -*amount;
}

bool holds(const Type &type, int64_t value) {
  return (value >= 0 || !type.isUnsigned()) &&
         convert({value}, *longType(), type).integer == value;
}

} // namespace

std::optional<int64_t> offsetFrom(const Expr &expr, const Variable &variable) {
  const Expr &sum = *withoutWidening(&expr);
  if (names(sum, variable))
    return 0;
  if (sum.kind != Expr::Binary)
    return std::nullopt;
  if (sum.op == Op::Add && names(sum[1], variable))
    return modestConstant(sum[0]);
  return names(sum[0], variable) ? addend(sum) : std::nullopt;
}

std::optional<int64_t> incrementOf(const Expr &expr, const Variable &variable) {
  if (expr.kind != Expr::Assign || !names(expr[0], variable))
    return std::nullopt;
  return expr.op == Op::None ? offsetFrom(expr[1], variable) : addend(expr);
}

std::optional<Induction> findInduction(std::span<const Stmt *const> before,
                                       const Stmt &loop, int64_t maxLead) {
  if (before.empty() || !loop.expr || !loop.step ||
      loop.expr->kind != Expr::Binary || !isComparison(loop.expr->op))
    return std::nullopt;
  const Expr &start = *before.back()->expr;
  bool declares = start.kind == Expr::Initialize && start.operands.size() == 1;
  bool assigns = start.kind == Expr::Assign && start.op == Op::None &&
                 start[0].kind == Expr::Name;
  if (!declares && !assigns)
    return std::nullopt;
  const Variable &counter = *(declares ? start : start[0]).variable;
  std::optional<int64_t> first = modestConstant(*start.operands.back());
  std::optional<int64_t> step = incrementOf(*loop.step, counter);
  std::optional<int64_t> lead = offsetFrom((*loop.expr)[0], counter);
  bool testsCounter =
      names((*loop.expr)[0], counter) || (lead > 0 && lead <= maxLead);
  if (counter.kind != Variable::Local || !counter.type->isInteger() ||
      counter.type->isBool || !first || !step || *step == 0 || !testsCounter)
    return std::nullopt;
  return Induction{&counter, *first, *step, loop.expr, *lead};
}

std::optional<Counting> countTrips(const Induction &induction) {
  const Expr &test = *induction.test;
  std::optional<int64_t> bound = modestConstant(test[1]);
  if (!bound)
    return std::nullopt;
  bool rises = induction.step > 0;
  int64_t stride = rises ? induction.step : -induction.step;
  int64_t distance =
      rises ? *bound - induction.first : induction.first - *bound;
  if (test.op == (rises ? Op::LessEqual : Op::GreaterEqual))
    ++distance;
  else if (test.op != (rises ? Op::Less : Op::Greater) &&
           (test.op != Op::NotEqual || distance < 0 || distance % stride != 0))
    return std::nullopt;

  int64_t trips = distance <= 0 ? 0 : (distance + stride - 1) / stride;
  for (int64_t value :
       {induction.first, induction.first + trips * induction.step}) {
    // The counter, and each conversion of it on the way to the comparison.
    for (const Expr *seen = &test[0];; seen = seen->operands[0]) {
      if (!holds(*seen->type, value))
        return std::nullopt;
      if (seen->kind != Expr::Cast)
        break;
    }
  }
  return Counting{induction.counter, induction.first, induction.step,
                  uint64_t(trips)};
}

bool hasBreak(const Stmt &stmt) {
  return stmt.kind == Stmt::Break ||
         (stmt.kind != Stmt::Loop && stmt.kind != Stmt::Switch &&
          std::ranges::any_of(stmt.children, [](const Stmt *child) {
            return hasBreak(*child);
          }));
}

bool canEndEarly(const Stmt &stmt, bool breaks) {
  breaks &= stmt.kind != Stmt::Loop && stmt.kind != Stmt::Switch;
  return stmt.kind == Stmt::Return || (stmt.kind == Stmt::Break && breaks) ||
         std::ranges::any_of(stmt.children, [&](const Stmt *child) {
           return canEndEarly(*child, breaks);
         });
}

} // namespace ds
