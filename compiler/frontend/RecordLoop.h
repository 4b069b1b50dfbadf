// Finds `block`, `sample` and `filter` bodies that are only a loop over
// independent records, and rewrites them as `record` bodies.
#pragma once

#include "compiler/frontend/Ast.h"

#include <map>

namespace ds {

struct RecordLoop {
  const Stmt *loop = nullptr;
  const Variable *counter = nullptr;
  const Expr *start = nullptr; ///< Sets the counter to 0.

  /// The elements that an iteration reads and that it keeps, which of those
  /// each access means, and the expression that keeps them.
  uint32_t readScalars = 1;
  uint32_t keptScalars = 1;
  std::map<const Expr *, uint32_t> components;
  const Expr *keeps = nullptr;
};

/// The error says what makes the iterations depend on each other.
Expected<RecordLoop> findRecordLoop(const Operator &op);

/// Makes a `record` body of one iteration. Returns false, and changes nothing,
/// if `op` has no such loop.
bool raiseToRecords(Operator &op);

} // namespace ds
