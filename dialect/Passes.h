// The dialect's passes, in the order that the compiler runs them.
#pragma once

#include "dialect/Dialect.h"

#include "mlir/Pass/Pass.h"

namespace ds::ir {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "dialect/Passes.h.inc"

/// A dictionary from a `ds.param`'s label to its value.
inline constexpr StringLiteral valuesAttrName = "ds.values";

} // namespace ds::ir
