// Whether an operator's text shows that it keeps every record. That, and not
// the data, decides whether a grid stays a grid, so all steps have one form.
#pragma once

#include "compiler/frontend/Ast.h"

namespace ds {

/// True only if it keeps each record once and in order, whatever the values.
bool keepsAll(const Operator &op);

} // namespace ds
