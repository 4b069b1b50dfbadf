#include "compiler/frontend/KeepsAll.h"

#include "compiler/frontend/Analysis.h"
#include "compiler/frontend/Loops.h"

#include <algorithm>

namespace ds {
namespace {

/// The ways out of a statement on which emit() may not have been called.
enum Way : uint8_t { FallsThrough = 1, Breaks = 2, Continues = 4, Returns = 8 };

unsigned waysWithoutEmit(const Stmt &stmt);

unsigned waysWithoutEmit(std::span<const Stmt *const> sequence) {
  unsigned ways = FallsThrough;
  for (size_t i = 0; i < sequence.size() && (ways & FallsThrough); ++i)
    ways = (ways & ~FallsThrough) | waysWithoutEmit(*sequence[i]);
  return ways;
}

unsigned waysThroughSwitch(const Stmt &stmt) {
  bool hasDefault = false;
  unsigned ways = 0;
  for (const Stmt::Case &label : stmt.cases) {
    hasDefault |= !label.value;
    ways |= waysWithoutEmit(std::span(stmt.children).subspan(label.child));
  }
  return (ways & ~Breaks) | (!hasDefault || (ways & Breaks) ? FallsThrough : 0);
}

unsigned waysWithoutEmit(const Stmt &stmt) {
  switch (stmt.kind) {
  case Stmt::Expression:
    return stmt.expr->is(Builtin::Emit) ||
                   (stmt.expr->kind == Expr::Call &&
                    waysWithoutEmit(*stmt.expr->function->body) == 0)
               ? 0
               : FallsThrough;
  case Stmt::Compound:
    return waysWithoutEmit(stmt.children);
  case Stmt::If:
    return waysWithoutEmit(*stmt.children[0]) |
           waysWithoutEmit(std::span(stmt.children).subspan(1));
  case Stmt::Switch:
    return waysThroughSwitch(stmt);
  case Stmt::Loop:
    return FallsThrough | (waysWithoutEmit(*stmt.children[0]) & Returns);
  case Stmt::Break:
    return Breaks;
  case Stmt::Continue:
    return Continues;
  default:
    return Returns;
  }
}

const Expr *withoutCasts(const Expr *expr) {
  while (expr->kind == Expr::Cast && expr->type->isInteger() &&
         expr->type->bits() >= 32)
    expr = expr->operands[0];
  return expr;
}

int countAssignments(const Stmt &stmt, const Variable *variable) {
  return countIn(stmt, [&](const Expr &expr) {
    return expr.kind == Expr::Assign && expr[0].root() == variable;
  });
}

bool isElementCount(const Expr *expr, const Stmt &body) {
  expr = withoutCasts(expr);
  if (expr->kind != Expr::Name)
    return expr->is(Builtin::ElementCount);
  return countAssignments(body, expr->variable) == 0 &&
         countIn(body, [&](const Expr &start) {
           return start.kind == Expr::Initialize &&
                  start.variable == expr->variable &&
                  start.operands.size() == 1 &&
                  withoutCasts(start.operands[0])->is(Builtin::ElementCount);
         }) == 1;
}

/// Whether `scope` has `for (i = 0; i < element_count; ++i)` around emit(i).
bool emitsEachIndex(const Stmt &scope, const Stmt &body) {
  if (scope.kind != Stmt::Compound || scope.children.empty())
    return false;
  std::span<const Stmt *const> children = scope.children;
  const Stmt &loop = *children.back();
  if (loop.kind != Stmt::Loop)
    return std::ranges::any_of(children, [&](const Stmt *child) {
      return emitsEachIndex(*child, body);
    });
  std::optional<Induction> induction =
      findInduction(children.first(children.size() - 1), loop);
  const Stmt &iteration = *loop.children[0];
  return induction && induction->first == 0 && induction->step == 1 &&
         induction->test->op == Op::Less &&
         isElementCount(induction->test->operands[1], body) &&
         countAssignments(iteration, induction->counter) == 0 &&
         !canEndEarly(iteration, true) && waysWithoutEmit(iteration) == 0 &&
         countIn(iteration, [&](const Expr &expr) {
           return expr.is(Builtin::Emit) &&
                  offsetFrom(expr[0], *induction->counter) == 0;
         }) == 1;
}

} // namespace

bool keepsAll(const Operator &op) {
  const Stmt &body = *op.main->body;
  if (op.form != Form::Block)
    return op.form == Form::Record && waysWithoutEmit(body) == 0;
  return countIn(body,
                 [](const Expr &expr) { return expr.is(Builtin::Emit); }) ==
             1 &&
         !canEndEarly(body, false) && emitsEachIndex(body, body);
}

} // namespace ds
