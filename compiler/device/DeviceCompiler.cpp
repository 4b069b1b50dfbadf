#include "compiler/device/DeviceCompiler.h"

#include "compiler/CodeGen.h"
#include "compiler/device/Bitcode.h"
#include "compiler/device/GpuMath.h"
#include "compiler/device/Kernels.h"
#include "compiler/device/Nvidia.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"

#include <map>
#include <mutex>

namespace ds {
namespace {

std::unique_ptr<llvm::Module> loadLibrary(llvm::LLVMContext &context) {
  std::unique_ptr<llvm::Module> all =
      bitcode::open(bitcode::forNvidia(), context);
  llvm::cantFail(all->materializeAll());
  return all;
}

/// A kernel then calls nothing, so that it needs no stack.
void inlineRoutines(llvm::Module &module) {
  for (llvm::Function &function : module) {
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
    if (function.isDeclaration())
      continue;
    if (nvidia::isKernel(function)) {
      nvidia::makeKernel(function);
      continue;
    }
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
  for (llvm::GlobalVariable &variable : module.globals())
    variable.setLinkage(llvm::GlobalValue::InternalLinkage);
}

Expected<std::string> finishModule(llvm::Module &module, const Target &target,
                                   EmitStage stage) {
  Expected<CodeGen> codeGen = CodeGen::forDevice(target);
  if (!codeGen)
    return codeGen.error();
  inlineRoutines(module);
  codeGen->optimizeForDevice(module);
  return stage == EmitStage::Llvm ? toText(module)
                                  : codeGen->emit(module, true);
}

} // namespace

Expected<std::string> emitDeviceKernels(mlir::ModuleOp module,
                                        const Image &image,
                                        const std::string &gpu,
                                        EmitStage stage) {
  Expected<Target> target = nvidia::targetFor(gpu);
  if (!target)
    return target.error();
  if (stage == EmitStage::Object)
    return Error{"a GPU's driver is given assembly, and no object file"};
  module.getContext()
      ->loadDialect<mlir::gpu::GPUDialect, mlir::LLVM::LLVMDialect,
                    mlir::cf::ControlFlowDialect>();
  nvidia::loadDialects(*module.getContext());
  ir::lowerToKernels(module, image);
  if (stage == EmitStage::Vector)
    return toText(*module.getOperation());

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code;
  if (mlir::succeeded(ir::convertToLLVM(module, nvidia::addPatterns)))
    code = mlir::translateModuleToLLVMIR(module, context, "kernel");
  if (!code)
    return Error{"internal compiler error for the GPU, please report it"};
  for (llvm::Function &function : *code)
    if (!function.isDeclaration()) {
      nvidia::makeKernel(function);
      function.setConvergent();
      // Fuel ends every loop, so one with no effect can go.
      function.setMustProgress();
    }
  std::unique_ptr<llvm::Module> library = loadLibrary(context);
  code->setTargetTriple(library->getTargetTriple());
  code->setDataLayout(library->getDataLayout());
  if (llvm::Linker::linkModules(*code, std::move(library),
                                llvm::Linker::LinkOnlyNeeded) ||
      !linkGpuMath(*code))
    return Error{"cannot link the GPU's library"};
  return finishModule(*code, *target, stage);
}

Expected<std::string> emitDeviceLibrary(const std::string &gpu) {
  Expected<Target> target = nvidia::targetFor(gpu);
  if (!target)
    return target.error();
  static std::mutex mutex;
  static std::map<std::string, Expected<std::string>> made;
  std::lock_guard lock(mutex);
  if (!made.contains(target->cpu)) {
    llvm::LLVMContext context;
    made.emplace(target->cpu, finishModule(*loadLibrary(context), *target,
                                           EmitStage::Assembly));
  }
  return made.at(target->cpu);
}

} // namespace ds
