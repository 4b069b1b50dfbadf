// Makes a block's parts on a GPU where that can be trusted, and else on the
// host.
#pragma once

#include "runtime/jit/Outputs.h"

namespace ds {

/// As writeOutputs(). The first time that the kernel fills a column, a bin, a
/// window or a feature on this device, or faults, the host checks a sample. If
/// that differs, or the driver fails, it warns, and the host does the work from
/// then on.
std::vector<std::optional<Error>>
writeOutputsOn(Device &device, const Kernel &kernel, KernelInput input,
               std::span<Part> parts, PartialWriters &writers);

} // namespace ds
