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

/// On a function, for `ds-sift`: arrays of fields, as in ds::Sieve, and whether
/// to rule out whole tiles.
inline constexpr StringLiteral sieveAttrName = "ds.sieve";
inline constexpr StringLiteral skipsTilesAttrName = "ds.skips_tiles";

/// Roughly in instructions, without those of its regions.
uint64_t costOf(Operation *op);

/// Past so many fields that a service only copies, a loop over them takes the
/// place of code for each. That loop does its own prefetching.
inline bool copiesByTable(ArrayAttr sources) {
  constexpr int64_t mostUnrolled = 32;
  return llvm::count_if(sources, llvm::IsaPred<StringAttr>) > mostUnrolled;
}

} // namespace ds::ir
