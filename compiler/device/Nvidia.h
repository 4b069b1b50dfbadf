// All that the compiler knows of NVIDIA's GPUs.
#pragma once

#include "compiler/lower/Passes.h"
#include "runtime/model/Program.h"

namespace llvm {
class Function;
} // namespace llvm

namespace ds::nvidia {

/// By its triple or by its processor.
bool isTarget(const Target &target);
/// For a GPU such as "sm_86", or "generic". Its driver compiles the code
/// further.
Expected<Target> targetFor(const std::string &gpu);

/// Readies a context for addPatterns(), and for what those make.
void loadDialects(mlir::MLIRContext &context);
/// From the `gpu` dialect to NVVM.
void addPatterns(mlir::LLVMTypeConverter &types,
                 mlir::RewritePatternSet &patterns,
                 mlir::ConversionTarget &target);

void makeKernel(llvm::Function &function);
bool isKernel(const llvm::Function &function);

} // namespace ds::nvidia
