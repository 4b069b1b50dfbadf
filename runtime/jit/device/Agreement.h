// Whether a GPU has made the part that the host has.
#pragma once

#include "runtime/jit/DirectGrid.h"

namespace ds {

/// What differs; empty if nothing does. Any NaN is as good as another, and the
/// sums that `run` has rounded otherwise need only be close.
std::string findDifference(const Part &ofHost, const Part &ofDevice,
                           const DeviceRun &run);
/// Likewise for what a window would make of a grid. It is added to none.
std::string findDifference(const DirectGrid &ofHost, const DirectGrid &ofDevice,
                           DeviceRun &run);

bool isSameWord(Word a, Word b);

} // namespace ds
