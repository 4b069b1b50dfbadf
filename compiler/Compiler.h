// The compiler's entry points. This header is free of MLIR and LLVM.
#pragma once

#include "runtime/model/Program.h"

namespace ds {

/// Parses and checks a service's operators and bindings. The error holds the
/// rendered diagnostics.
Expected<CheckedProgram> checkProgram(const ServiceProgram &program);

/// One fused kernel for all the services, as an image for Kernel::load. Fails
/// if an input or a kept field is not in the layout, or has the wrong type.
Expected<Bytes> compileKernel(const KernelRequest &request);

/// An image for Specializer::load.
Expected<Bytes> compileSpecializer(const ServiceProgram &program,
                                   const Target &target);

/// An image for ScheduleCode::load.
Expected<Bytes> compileSchedule(OperatorSource source, const Target &target);

} // namespace ds
