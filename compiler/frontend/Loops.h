// Recognizes `for` loops that count.
#pragma once

#include "compiler/frontend/Ast.h"

namespace ds {

/// `for (counter = first; counter OP bound; counter += step)`, in which `first`
/// and `step` are constants. The body may still change the counter.
struct Induction {
  const Variable *counter = nullptr;
  int64_t first = 0;
  int64_t step = 0;
  const Expr *test = nullptr;
  int64_t lead = 0; ///< The test is on `counter + lead`.
};

/// `before` are the statements that directly precede `loop`.
std::optional<Induction> findInduction(std::span<const Stmt *const> before,
                                       const Stmt &loop, int64_t maxLead = 0);

/// Nothing unless the bound is constant and the counter cannot wrap.
std::optional<Counting> countTrips(const Induction &induction);

/// `c` if `expr` is `variable`, `variable + c` or `c + variable`.
std::optional<int64_t> offsetFrom(const Expr &expr, const Variable &variable);

/// `c` if `expr` adds the constant `c` to `variable`, in any spelling.
std::optional<int64_t> incrementOf(const Expr &expr, const Variable &variable);

/// Whether `stmt` has a `break` that leaves it.
bool hasBreak(const Stmt &stmt);

/// Whether `stmt` has a `return`, or, if `breaks`, a `break` that leaves it.
bool canEndEarly(const Stmt &stmt, bool breaks);

} // namespace ds
