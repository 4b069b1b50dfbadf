// From checked operators to the `ds` dialect.
#pragma once

#include "abi/Image.h"
#include "compiler/frontend/Binder.h"
#include "dialect/Dialect.h"

namespace ds {

/// Each of these also fills `image` with what its driver must know.
mlir::OwningOpRef<mlir::ModuleOp>
generateKernel(mlir::MLIRContext &context,
               std::span<const BoundService> services,
               std::span<const ParamSet> foldedParams, Image &image);

/// A service's `specialize` bodies, or its `schedule` body.
mlir::OwningOpRef<mlir::ModuleOp> generateBodies(mlir::MLIRContext &context,
                                                 const BoundService &service,
                                                 Body kind, Image &image);

} // namespace ds
