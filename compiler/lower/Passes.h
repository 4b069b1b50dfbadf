// The passes that leave the `ds` dialect.
#pragma once

#include "abi/Isa.h"
#include "dialect/Passes.h"

namespace mlir {
class ConversionTarget;
class LLVMTypeConverter;
} // namespace mlir

namespace ds::ir {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/lower/Passes.h.inc"

/// `ds-vectorize` notes on the module what the driver must provide.
inline constexpr StringLiteral scratchAttrName = "ds.scratch_bytes";
inline constexpr StringLiteral talliesAttrName = "ds.tallies";
/// A dictionary, by function.
inline constexpr StringLiteral lanesAttrName = "ds.lanes";

using PatternAdder = void (*)(LLVMTypeConverter &, RewritePatternSet &,
                              ConversionTarget &);
/// What `ds-lower-to-llvm` does, perhaps for one more dialect.
LogicalResult convertToLLVM(ModuleOp module,
                            PatternAdder addPatterns = nullptr);

} // namespace ds::ir
