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

mlir::OwningOpRef<mlir::ModuleOp>
generateSpecializer(mlir::MLIRContext &context, const BoundService &service,
                    Image &image);

mlir::OwningOpRef<mlir::ModuleOp> generateSchedule(mlir::MLIRContext &context,
                                                   const BoundService &service,
                                                   Image &image);

} // namespace ds
