#include "compiler/device/GpuMath.h"

#include "abi/KernelAbi.h"
#include "compiler/device/Bitcode.h"
#include "dialect/Dialect.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Linker/Linker.h"

namespace ds {

static std::string gpuMathPrefix() {
  return std::string(abi::importPrefix) + "gpu.";
}

bool hasGpuMath(llvm::StringRef function) {
  static const llvm::StringSet<> symbols = [] {
    llvm::StringSet<> all;
    llvm::LLVMContext context;
    if (!bitcode::ofMath().empty())
      for (auto math = bitcode::open(bitcode::ofMath(), context);
           const llvm::Function &each : *math)
        all.insert(each.getName());
    return all;
  }();
  return symbols.contains(gpuMathPrefix() + function.str() + ".f64");
}

void useGpuMath(mlir::Operation *op) {
  op->walk(
      [](ir::MathOp math) { math.setGpu(hasGpuMath(math.getFunction())); });
}

bool linkGpuMath(llvm::Module &module) {
  auto isGpuMath = [](const llvm::Function &function) {
    return function.getName().starts_with(gpuMathPrefix());
  };
  if (llvm::none_of(module, isGpuMath))
    return true;
  std::unique_ptr<llvm::Module> math =
      bitcode::open(bitcode::ofMath(), module.getContext());
  math->setTargetTriple(module.getTargetTriple());
  math->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(math),
                                llvm::Linker::LinkOnlyNeeded))
    return false;
  for (llvm::Function &function : llvm::make_filter_range(module, isGpuMath))
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
  return true;
}

} // namespace ds
