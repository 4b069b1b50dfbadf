// From LLVM IR to machine code.
#pragma once

#include "abi/Isa.h"
#include "runtime/model/Program.h"

#include "llvm/Support/raw_ostream.h"

#include <memory>

namespace llvm {
class Module;
class Target;
class TargetMachine;
} // namespace llvm

namespace ds {

template <class Printable>
std::string toText(Printable &printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable << "\n";
  return text;
}

class CodeGen {
public:
  static Expected<CodeGen> create(const Target &target);
  /// For a GPU, whose back end has been initialized.
  static Expected<CodeGen> forDevice(const Target &target);

  Isa isa() const { return instructions; }

  void optimize(llvm::Module &module);
  void optimizeForDevice(llvm::Module &module);
  /// Fails if a function's stack would be larger than the limit.
  Expected<std::string> emit(llvm::Module &module, bool asAssembly) const;

private:
  void makeMachine(const llvm::Target &backend, const Target &target);
  void runPasses(llvm::Module &module, const std::string &passes);

  std::shared_ptr<llvm::TargetMachine> machine;
  std::string tuning;
  Isa instructions = Isa::Scalar;
};

} // namespace ds
