#ifndef DS_LOWER_PASSES_TD
#define DS_LOWER_PASSES_TD

include "mlir/Pass/PassBase.td"

def Vectorize : Pass<"ds-vectorize", "::mlir::ModuleOp"> {
  let summary = "Lower the `ds` dialect to vectors of records and to the kernel ABI";
  let options = [
    Option<"vectors", "isa", "::ds::Isa", "::ds::Isa::Avx2", "The vector instructions to use", [{
      ::llvm::cl::values(clEnumValN(::ds::Isa::Scalar, "scalar", "None"),
                         clEnumValN(::ds::Isa::Avx2, "avx2", "x86-64-v3"),
                         clEnumValN(::ds::Isa::Avx512, "avx512", "x86-64-v4"),
                         clEnumValN(::ds::Isa::Neon, "neon", "AArch64"))
    }]>
  ];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::vector::VectorDialect"];
}

def LowerToLLVM : Pass<"ds-lower-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Convert what `ds-vectorize` leaves to the LLVM dialect";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::cf::ControlFlowDialect"];
}

#endif
