// Finds `block`, `sample` and `filter` bodies that are only a loop over
// independent records, so that they can be compiled as a `record` body is.
#pragma once

#include "compiler/frontend/Ast.h"

#include <map>

namespace ds {

struct RecordLoop {
  const Stmt *loop = nullptr;
  const Variable *counter = nullptr;
  /// The scopes around the loop, outermost first, and the statements in them
  /// that only give their variables values that every iteration shares.
  std::vector<const Stmt *> scopes;
  std::vector<const Stmt *> preamble;

  /// For flat forms: the scalars that an iteration reads and that it keeps,
  /// which of those each access means, and the expression that keeps them.
  uint32_t readScalars = 1;
  uint32_t keptScalars = 1;
  std::map<const Expr *, uint32_t> components;
  const Expr *keeps = nullptr;
};

/// The error says what makes the iterations depend on each other.
Expected<RecordLoop> findRecordLoop(const Operator &op);

} // namespace ds
