#include "compiler/device/Nvidia.h"

#include "abi/DeviceAbi.h"
#include "compiler/device/Bitcode.h"
#include "runtime/support/Text.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/Config/Targets.h"
#include "llvm/IR/Function.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

namespace ds::nvidia {
namespace {

constexpr std::string_view ownTriple = "nvptx64-nvidia-cuda";

void initializeBackEnd() {
#if LLVM_HAS_NVPTX_TARGET
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
#endif
}

} // namespace

bool isTarget(const Target &target) {
  return target.triple.starts_with("nvptx64") || target.cpu.starts_with("sm_");
}

Expected<Target> targetFor(const std::string &gpu) {
  if (bitcode::forNvidia().empty())
    return Error{"this build makes no code for GPUs, since it had no clang "
                 "beside LLVM"};
  static std::once_flag once;
  std::call_once(once, initializeBackEnd);
  // Each has the oldest PTX that will do, so that old drivers take it.
  constexpr std::pair<unsigned, unsigned> levels[] = {
      {90, 78}, {80, 70}, {70, 60}, {60, 60}};
  llvm::StringRef rest = gpu == "generic" ? "sm_60" : gpu.c_str();
  unsigned capability = 0;
  if (rest.consume_front("sm_") && !rest.consumeInteger(10, capability))
    for (auto [level, ptx] : levels)
      if (capability >= level)
        return Target{std::string(ownTriple), "sm_" + std::to_string(level),
                      "+ptx" + std::to_string(ptx)};
  return Error{"there is no code for the GPU " + quote(gpu) +
               "; it must be sm_60 or later"};
}

void loadDialects(mlir::MLIRContext &context) {
  context.loadDialect<mlir::NVVM::NVVMDialect>();
  mlir::registerNVVMDialectTranslation(context);
}

void addPatterns(mlir::LLVMTypeConverter &types,
                 mlir::RewritePatternSet &patterns,
                 mlir::ConversionTarget &target) {
  // With the least benefit, so that no arithmetic becomes a call of libdevice.
  mlir::populateGpuToNVVMConversionPatterns(types, patterns, 0);
  target.addLegalDialect<mlir::NVVM::NVVMDialect>();
}

void makeKernel(llvm::Function &function) {
  function.setCallingConv(llvm::CallingConv::PTX_Kernel);
  // Otherwise it could be given too many registers to be launched.
  function.addFnAttr("nvvm.maxntid", std::to_string(abi::device::blockThreads));
}

bool isKernel(const llvm::Function &function) {
  return function.getCallingConv() == llvm::CallingConv::PTX_Kernel;
}

} // namespace ds::nvidia
