// Makes each service's part of a block: what its kernel writes, and the fields
// that pass its operators by.
#pragma once

#include "runtime/jit/Kernel.h"

namespace ds {

/// A service's part as large as it can be, with no columns yet.
Part describeOutput(const Kernel &kernel, size_t service,
                    const BlockInput &block);

/// `parts` are from describeOutput(), one for each of the kernel's services,
/// with their params and with columns to write to. A part that has an error is
/// void.
std::vector<std::optional<Error>> writeOutputs(const Kernel &kernel,
                                               const KernelInput &input,
                                               std::span<Part> parts);

} // namespace ds
