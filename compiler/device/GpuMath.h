// The host's math library exists only as its machine code, so a GPU has
// another. The host's kernel for a GPU's data has that too, so that the two can
// be compared bit for bit.
#pragma once

#include "mlir/IR/Operation.h"
#include "llvm/IR/Module.h"

namespace ds {

bool hasGpuMath(llvm::StringRef function);
/// For each `ds.math` within `op` that has it.
void useGpuMath(mlir::Operation *op);
/// Defines what those call. False after an internal error.
bool linkGpuMath(llvm::Module &module);

} // namespace ds
