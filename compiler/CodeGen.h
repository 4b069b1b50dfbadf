// From LLVM IR to machine code.
#pragma once

#include "abi/Isa.h"
#include "runtime/model/Program.h"

#include <memory>

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace ds {

class CodeGen {
public:
  static Expected<CodeGen> create(const Target &target);

  Isa isa() const { return instructions; }

  void optimize(llvm::Module &module);
  /// Fails if a function's stack would be larger than the limit.
  Expected<std::string> emit(llvm::Module &module, bool asAssembly) const;

private:
  std::shared_ptr<llvm::TargetMachine> machine;
  std::string tuning;
  Isa instructions = Isa::Scalar;
};

} // namespace ds
