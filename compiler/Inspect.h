// What `dsc` shows of the compiler's work. This header is free of MLIR and
// LLVM.
#pragma once

#include "runtime/model/Program.h"

namespace ds {

enum class EmitStage : uint8_t { Dialect, Vector, Llvm, Assembly, Object };

/// The kernel as it stands at `stage`: text, or the object file's bytes.
Expected<std::string> emitKernel(const KernelRequest &request, EmitStage stage);

/// A report on a kernel of one service: what it reads, what was fused and
/// vectorized, which checks remain, and where it may run.
Expected<std::string> explainKernel(const KernelRequest &request);

} // namespace ds
