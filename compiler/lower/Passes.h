// The passes that leave the `ds` dialect.
#pragma once

#include "abi/Isa.h"
#include "dialect/Passes.h"

namespace ds::ir {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/lower/Passes.h.inc"

/// `ds-vectorize` notes on the module what the driver must provide.
inline constexpr StringLiteral scratchAttrName = "ds.scratch_bytes";
inline constexpr StringLiteral talliesAttrName = "ds.tallies";
/// A dictionary, by function.
inline constexpr StringLiteral lanesAttrName = "ds.lanes";

} // namespace ds::ir
