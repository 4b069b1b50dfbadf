// Drives one sweep of a kernel on a GPU, as runSweep() does on the host.
#pragma once

#include "runtime/jit/KernelDriver.h"

namespace ds {

/// Whether it reads a field that is on a GPU.
bool readsDevice(const Sweep &sweep, const BlockInput &block);

/// `cells` is null for records, and a TileReader has been opened on them.
/// `count` is not 0.
void sweepOnDevice(Invocation &invocation, const Sweep &sweep,
                   const KernelInput &input, SweptCells *cells, uint64_t count,
                   std::span<const ServiceCall> calls,
                   std::span<SinkOutput> outputs);

} // namespace ds
