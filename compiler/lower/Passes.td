#ifndef DS_LOWER_PASSES_TD
#define DS_LOWER_PASSES_TD

include "mlir/Pass/PassBase.td"

def Vectorize : Pass<"ds-vectorize", "::mlir::ModuleOp"> {
  let summary = "Lower the `ds` dialect to vectors of records and to the kernel ABI";
  let options = [
    Option<"lanes", "lanes", "unsigned", "8", "Records at a time: 8 for AVX2, or 1">
  ];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::vector::VectorDialect"];
}

def LowerToLLVM : Pass<"ds-lower-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Convert what `ds-vectorize` leaves to the LLVM dialect";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::cf::ControlFlowDialect"];
}

#endif
