// The checks that need the whole operator: those that follow calls.
#pragma once

#include "compiler/frontend/Ast.h"

namespace ds {

/// Refuses recursion, bodies that are too large once inlined, and bodies that
/// do what they may not; warns of what is unused; fills Function::iterations.
void analyze(Operator &op, Diagnostics &diagnostics);

/// The most loop iterations that running `stmt` can make; saturates.
uint64_t countIterations(const Stmt &stmt);

/// How many expressions pass `test` in `stmt`, with its calls inlined.
int countIn(const Stmt &stmt, const std::function<bool(const Expr &)> &test);

} // namespace ds
