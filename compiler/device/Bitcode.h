// What the build has compiled from library/. Each is empty if it could not.
#pragma once

#include "llvm/IR/Module.h"

namespace ds::bitcode {

llvm::StringRef forNvidia();
/// For any processor.
llvm::StringRef ofMath();

/// A function's body is read only when it is linked.
std::unique_ptr<llvm::Module> open(llvm::StringRef bitcode,
                                   llvm::LLVMContext &context);

} // namespace ds::bitcode
