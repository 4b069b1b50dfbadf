// Makes each service's part of a block: what its kernel writes, and the fields
// that pass its operators by.
#pragma once

#include "runtime/jit/PartialWriter.h"

namespace ds {

/// A service's part as large as it can be, with no columns yet. If it
/// `isHeld` for a window, it has no room for its DirectGrids.
/// With KernelInput's `roomBytes`, keyed bins get only a share of that.
Part describeOutput(const Kernel &kernel, size_t service,
                    const BlockInput &block, bool isHeld = false,
                    uint64_t roomBytes = UINT64_MAX);

/// Whether its first columns hold as many records as the kernel keeps.
inline bool keepsRecords(const Projection &projection) {
  return !projection.keepsGrid && !projection.reduction;
}

/// For each part, null unless it has a reduction.
using PartialWriters = std::vector<std::unique_ptr<PartialWriter>>;

/// `parts` are from describeOutput(), one for each of the kernel's services,
/// with their params and with columns to write to. A part that has an error is
/// void. `writers` are left with the DirectGrids.
std::vector<std::optional<Error>>
writeOutputs(const Kernel &kernel, const KernelInput &input,
             std::span<Part> parts, PartialWriters *writers = nullptr);

} // namespace ds
