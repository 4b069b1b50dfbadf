// The wording of `dsc --explain`.
#pragma once

#include "abi/Image.h"
#include "compiler/frontend/Binder.h"
#include "dialect/Dialect.h"

namespace ds {

/// `kernel` has been through the dialect's passes.
std::string explain(const BoundService &service, const Target &target,
                    const Image &image, mlir::ModuleOp kernel);

} // namespace ds
