// From LLVM IR to machine code.
#pragma once

#include "runtime/format/Program.h"

#include <memory>

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace ds {

class CodeGen {
public:
  static Expected<std::shared_ptr<CodeGen>> create(const Target &target);
  CodeGen();
  ~CodeGen();

  /// Whether the code will use AVX2, and all else in x86-64-v3.
  bool usesAvx2() const { return avx2; }

  void optimize(llvm::Module &module);
  /// Fails if a function's stack would be larger than the limit.
  Expected<std::string> emit(llvm::Module &module, bool asAssembly) const;

private:
  std::unique_ptr<llvm::TargetMachine> machine;
  std::string tuning;
  bool avx2 = false;
};

} // namespace ds
