#include "compiler/CodeGen.h"

#include "abi/KernelAbi.h"
#include "compiler/frontend/Limits.h"
#include "runtime/support/Text.h"

#include "llvm-c/Error.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/Config/Targets.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

namespace ds {
namespace {

/// The loops are already vectorized and unrolled; -O3 would only take longer.
/// InstCombine is left out because LLVM 22's changes floating-point results:
/// see the test NoRewriteChangesAFloatingPointResult.
/// Constants are folded last, because the x86 back end loses the NaN of a
/// vector 0.0 / 0.0 that it has to fold itself.
constexpr const char *pipeline =
    "function(lower-expect,sroa,early-cse<memssa>,simplifycfg,"
    "instsimplify,loop-mssa(loop-rotate,licm),"
    "simplifycfg,instsimplify,adce)";

/// Several of LLVM's passes are quadratic in the size of a block or a function.
/// A huge function is therefore cut into short blocks, and only folded.
constexpr unsigned largestOptimizedFunction = 20000;
constexpr unsigned longestBlock = 400;

bool isHuge(const llvm::Function &function) {
  // Registers must be saved around each call.
  constexpr unsigned callWeight = 8;
  auto calls =
      llvm::count_if(llvm::instructions(function), [](const auto &each) {
        return llvm::isa<llvm::CallInst>(each) &&
               !llvm::isa<llvm::IntrinsicInst>(each);
      });
  return function.getInstructionCount() + callWeight * calls >
         largestOptimizedFunction;
}

void splitLongBlocks(llvm::Function &function) {
  std::vector<llvm::Instruction *> cuts;
  for (llvm::BasicBlock &block : function) {
    unsigned length = 0;
    for (auto at = block.getFirstNonPHIIt(); at != block.end(); ++at)
      if (++length % longestBlock == 0)
        cuts.push_back(&*at);
  }
  for (llvm::Instruction *cut : llvm::reverse(cuts))
    cut->getParent()->splitBasicBlock(cut);
}

constexpr const char *levelThree =
    "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt";

constexpr const char *levelFour =
    "+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl";

/// A stager may serve taps of another architecture than its own.
void initializeBackEnds() {
#if LLVM_HAS_X86_TARGET
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
#endif
#if LLVM_HAS_AARCH64_TARGET
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
#endif
}

void collectProblem(const llvm::DiagnosticInfo *info, void *context) {
  std::string &problem = *static_cast<std::string *>(context);
  if (info->getKind() == llvm::DK_StackSize) {
    problem = "the kernel needs more stack than the limit of " +
              plural(limits::stackBytes, "byte") + "; simplify the operators";
  } else if (info->getSeverity() == llvm::DS_Error) {
    llvm::raw_string_ostream stream(problem);
    llvm::DiagnosticPrinterRawOStream printer(stream);
    info->print(printer);
  }
}

Expected<const llvm::Target *> findBackEnd(const std::string &triple) {
  std::string problem;
  if (const llvm::Target *backend =
          llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), problem))
    return backend;
  return Error{"this build cannot generate code for " + quote(triple)};
}

} // namespace

Expected<CodeGen> CodeGen::create(const Target &target) {
  static std::once_flag once;
  std::call_once(once, initializeBackEnds);
  llvm::Triple triple(target.triple);
  Expected<const llvm::Target *> found = findBackEnd(target.triple);
  if (!found)
    return found.error();
  const llvm::Target *backend = *found;

  auto subtarget = [&](const std::string &cpu, const std::string &features) {
#if LLVM_VERSION_MAJOR >= 22
    auto *made = backend->createMCSubtargetInfo(triple, cpu, features);
#else
    auto *made = backend->createMCSubtargetInfo(triple.str(), cpu, features);
#endif
    return std::unique_ptr<llvm::MCSubtargetInfo>(made);
  };
  std::unique_ptr<llvm::MCSubtargetInfo> generic = subtarget("", "");
  if (!generic->isCPUStringValid(target.cpu)) {
    std::vector<std::string> known;
    for (const auto &processor : generic->getAllProcessorDescriptions())
      known.emplace_back(processor.Key);
    return Error{"unknown processor " + quote(target.cpu) +
                 didYouMean(target.cpu, known)};
  }

  // Code is made for one of a few levels, so that a loader can check it simply,
  // and is only tuned for the processor itself.
  CodeGen codeGen;
  codeGen.tuning = target.cpu;
  std::string level = "generic";
  std::unique_ptr<llvm::MCSubtargetInfo> own =
      subtarget(target.cpu, target.features);
  if (triple.isAArch64()) {
    if (own->checkFeatures("+neon"))
      codeGen.instructions = Isa::Neon;
  } else if (!own->checkFeatures(levelThree)) {
    level = "x86-64";
  } else if (!own->checkFeatures(levelFour)) {
    level = "x86-64-v3";
    codeGen.instructions = Isa::Avx2;
  } else {
    level = "x86-64-v4";
    codeGen.instructions = Isa::Avx512;
  }
  codeGen.makeMachine(*backend, {target.triple, level});
  return codeGen;
}

Expected<CodeGen> CodeGen::forDevice(const Target &target) {
  Expected<const llvm::Target *> backend = findBackEnd(target.triple);
  if (!backend)
    return backend.error();
  CodeGen codeGen;
  codeGen.makeMachine(**backend, target);
  return codeGen;
}

void CodeGen::makeMachine(const llvm::Target &backend, const Target &target) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  machine.reset(backend.createTargetMachine(
      llvm::Triple(target.triple), target.cpu, target.features, options,
      llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

void CodeGen::optimizeForDevice(llvm::Module &module) {
  runPasses(module, std::string("always-inline,globaldce,") + pipeline +
                        ",function(loop(loop-deletion),simplifycfg,adce),"
                        "globaldce");
}

void CodeGen::optimize(llvm::Module &module) {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : module) {
    // The math library is pure, so a call on params can leave the loop.
    // `locate` is not: it rewrites keys, and adds rows.
    if (llvm::StringRef name = function.getName();
        name.consume_front(abi::importPrefix) && name != "locate") {
      function.setDoesNotAccessMemory();
      function.setWillReturn();
      function.setSpeculatable();
    }
    if (function.isDeclaration())
      continue;
    function.addFnAttr("tune-cpu", tuning);
    if (instructions == Isa::Avx512)
      function.addFnAttr("prefer-vector-width", "512");
    function.addFnAttr("no-builtins");
    function.addFnAttr("probe-stack", "inline-asm");
    function.addFnAttr("warn-stack-size", std::to_string(limits::stackBytes));
  }
  bool isQuick = llvm::any_of(module, isHuge);
  if (isQuick) {
    machine->setOptLevel(llvm::CodeGenOptLevel::None);
    llvm::for_each(module, splitLongBlocks);
  }
  runPasses(module, isQuick ? "function(instsimplify)" : pipeline);
}

void CodeGen::runPasses(llvm::Module &module, const std::string &passes) {
  // The C interface spares this file the headers of every pass.
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  llvm::cantFail(llvm::unwrap(LLVMRunPasses(
      llvm::wrap(&module), passes.c_str(),
      reinterpret_cast<LLVMTargetMachineRef>(machine.get()), options)));
  LLVMDisposePassBuilderOptions(options);
}

Expected<std::string> CodeGen::emit(llvm::Module &module,
                                    bool asAssembly) const {
  std::string problem;
  module.getContext().setDiagnosticHandlerCallBack(collectProblem, &problem);
  llvm::SmallString<0> code;
  {
    llvm::raw_svector_ostream stream(code);
    llvm::legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, stream, nullptr,
                                     asAssembly
                                         ? llvm::CodeGenFileType::AssemblyFile
                                         : llvm::CodeGenFileType::ObjectFile))
      return Error{"LLVM cannot write this kind of file"};
    passes.run(module);
  }
  if (!problem.empty())
    return Error{problem};
  return std::string(code);
}

} // namespace ds
