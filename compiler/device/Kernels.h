// Lowers sweeps to a GPU's kernels, in the `gpu` and `llvm` dialects.
#pragma once

#include "abi/Image.h"
#include "dialect/Dialect.h"

namespace ds::ir {

/// Replaces the module's functions, which have been through `ds-if-convert`,
/// with the kernels of abi/DeviceAbi.h for each sweep that is planned for a
/// GPU.
void lowerToKernels(ModuleOp module, const Image &image);

} // namespace ds::ir
