// Decides whether a sweep can run on a GPU, and what it needs there.
#pragma once

#include "abi/Image.h"
#include "dialect/Dialect.h"

namespace ds::ir {

/// Each takes 2 KiB of a block's 48 KiB of shared memory.
inline constexpr size_t mostObservedValues = 18;

/// All the services', in the order of their slots.
std::vector<const Feature *> featuresOf(const Image &image);

/// Whether the op adds to sums whose rounding depends on the order.
bool isOrdered(Operation *op);
/// Whether it adds to whole counts. Observing a sketch does both.
bool isCounting(Operation *op);
/// Those that an ordered op takes from its record.
SmallVector<Value> observedValuesOf(Operation *op);

/// `function` has been through `ds-if-convert`, and no further.
DeviceSweep planSweep(FunctionOp function, const Sweep &sweep,
                      const Image &image);

} // namespace ds::ir
