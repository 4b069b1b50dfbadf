#include "compiler/device/Bitcode.h"

#include "llvm/Bitcode/BitcodeReader.h"

#define DS_EMBED(name, path)                                                   \
  asm(".pushsection .rodata\n.balign 8\n" #name "First: .incbin \"" path       \
      "\"\n" #name "End:\n.popsection");                                       \
  extern "C" [[gnu::visibility("hidden")]] const char name##First[], name##End[]

#ifdef DS_NVIDIA_BITCODE
DS_EMBED(nvidiaBitcode, DS_NVIDIA_BITCODE);
#else
constexpr const char *nvidiaBitcodeFirst = "",
                     *nvidiaBitcodeEnd = nvidiaBitcodeFirst;
#endif
#ifdef DS_MATH_BITCODE
DS_EMBED(mathBitcode, DS_MATH_BITCODE);
#else
constexpr const char *mathBitcodeFirst = "", *mathBitcodeEnd = mathBitcodeFirst;
#endif

namespace ds::bitcode {

llvm::StringRef forNvidia() {
  return std::string_view(nvidiaBitcodeFirst, nvidiaBitcodeEnd);
}

llvm::StringRef ofMath() {
  return std::string_view(mathBitcodeFirst, mathBitcodeEnd);
}

std::unique_ptr<llvm::Module> open(llvm::StringRef bitcode,
                                   llvm::LLVMContext &context) {
  return llvm::cantFail(llvm::getLazyBitcodeModule(
      llvm::MemoryBufferRef(bitcode, "library"), context));
}

} // namespace ds::bitcode
