// The rest of the way for a GPU, from where it parts with the host's.
#pragma once

#include "abi/Image.h"
#include "compiler/Inspect.h"
#include "dialect/Dialect.h"

namespace ds {

/// `module` has been through `ds-if-convert`, and is used up. Each of the
/// image's sweeps has been planned. The last stage is Assembly, which is PTX.
Expected<std::string> emitDeviceKernels(mlir::ModuleOp module,
                                        const Image &image,
                                        const std::string &gpu,
                                        EmitStage stage);
Expected<std::string> emitDeviceLibrary(const std::string &gpu);

} // namespace ds
