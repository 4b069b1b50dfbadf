// JITLink alone does the work: a kernel has no dependencies to track, so it
// needs no ORC session and no thread. Pages are filled while writable, then
// made executable.
#include "runtime/jit/LinkedCode.h"

#include "abi/MathLibrary.h"
#include "runtime/jit/Kernel.h"
#include "runtime/support/Text.h"

#include "llvm/ExecutionEngine/JITLink/ELF_aarch64.h"
#include "llvm/ExecutionEngine/JITLink/ELF_x86_64.h"
#include "llvm/TargetParser/Host.h"

#include <algorithm>
#include <map>
#include <unistd.h>

namespace ds {
namespace {

namespace jitlink = llvm::jitlink;

#ifdef __x86_64__
constexpr auto readObject = jitlink::createLinkGraphFromELFObject_x86_64;
constexpr auto linkObject = jitlink::link_ELF_x86_64;
#else
constexpr auto readObject = jitlink::createLinkGraphFromELFObject_aarch64;
constexpr auto linkObject = jitlink::link_ELF_aarch64;
#endif

/// Asking the processor is slow in a virtual machine, so it is done once.
bool hostHas(Isa isa) {
  static const Isa best = [] {
    llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
    if (features.lookup("avx512vl"))
      return Isa::Avx512;
    return features.lookup("avx2") ? Isa::Avx2 : Isa::Scalar;
  }();
  // Every AArch64 system has Neon.
  return isa == Isa::Neon || isa <= best;
}

} // namespace

struct LinkedCode::Memory {
  jitlink::InProcessMemoryManager manager{uint64_t(sysconf(_SC_PAGESIZE))};
  jitlink::JITLinkMemoryManager::FinalizedAlloc pages;
  std::map<std::string, abi::Function> functions;
  std::string failure;
};

/// In one process every step of a link is synchronous.
class LinkedCode::Linker final : public jitlink::JITLinkContext {
public:
  explicit Linker(Memory &memory) : JITLinkContext(nullptr), memory(memory) {}

  jitlink::JITLinkMemoryManager &getMemoryManager() override {
    return memory.manager;
  }

  void notifyFailed(llvm::Error error) override {
    memory.failure = llvm::toString(std::move(error));
  }

  void lookup(
      const LookupMap &symbols,
      std::unique_ptr<jitlink::JITLinkAsyncLookupContinuation> next) override {
    jitlink::AsyncLookupResult found;
    for (const auto &[name, flags] : symbols) {
      MathFunction::Address address = findImport(*name);
      if (!address)
        return next->run(llvm::createStringError("it calls " + quote(*name) +
                                                 ", which is not allowed"));
      found[name] = {llvm::orc::ExecutorAddr::fromPtr(address),
                     llvm::JITSymbolFlags::Exported};
    }
    next->run(std::move(found));
  }

  llvm::Error notifyResolved(jitlink::LinkGraph &graph) override {
    for (jitlink::Symbol *symbol : graph.defined_symbols())
      if (symbol->hasName() && symbol->isCallable())
        memory.functions[(*symbol->getName()).str()] =
            symbol->getAddress().toPtr<abi::Function>();
    return llvm::Error::success();
  }

  void notifyFinalized(
      jitlink::JITLinkMemoryManager::FinalizedAlloc pages) override {
    memory.pages = std::move(pages);
  }

private:
  Memory &memory;
};

LinkedCode::LinkedCode(Image image)
    : description(std::move(image)), memory(std::make_unique<Memory>()) {}

LinkedCode::~LinkedCode() {
  if (memory->pages)
    llvm::consumeError(memory->manager.deallocate(std::move(memory->pages)));
}

Expected<std::unique_ptr<LinkedCode>> LinkedCode::link(ByteSpan sealedImage) {
  Expected<Image> image = openImage(sealedImage);
  if (!image)
    return image.error();
  if (llvm::Triple(image->triple).getArch() !=
          llvm::Triple(llvm::sys::getProcessTriple()).getArch() ||
      !hostHas(image->isa))
    return Error{"the kernel was compiled for " + image->triple + " with " +
                 nameOf(image->isa) + ", which this processor cannot run"};

  Bytes object = std::move(image->object);
  std::unique_ptr<LinkedCode> code(new LinkedCode(std::move(*image)));
  llvm::StringRef contents(reinterpret_cast<const char *>(object.data()),
                           object.size());
  // The last names are released after the graph, so it cannot own their pool.
  auto names = std::make_shared<llvm::orc::SymbolStringPool>();
  auto graph = readObject(llvm::MemoryBufferRef(contents, "kernel"), names);
  if (graph)
    linkObject(std::move(*graph), std::make_unique<Linker>(*code->memory));
  else
    code->memory->failure = llvm::toString(graph.takeError());
  if (!code->memory->pages)
    return Error{"cannot link the kernel: " + code->memory->failure};
  return code;
}

abi::Function LinkedCode::function(const std::string &symbol) const {
  auto found = memory->functions.find(symbol);
  return found == memory->functions.end() ? nullptr : found->second;
}

Target hostTarget() {
  Target target{llvm::sys::getProcessTriple()};
  if (const char *cpu = std::getenv("DS_CPU"); cpu && *cpu) {
    target.cpu = cpu;
    return target;
  }
  target.cpu = llvm::sys::getHostCPUName();
  std::vector<std::string> features;
  for (const auto &[name, isPresent] : llvm::sys::getHostCPUFeatures())
    features.push_back((isPresent ? "+" : "-") + name.str());
  std::ranges::sort(features);
  target.features = join(features, ",");
  return target;
}

} // namespace ds
