// Whether a GPU has made the part that the host has.
#pragma once

#include "runtime/device/DeviceRun.h"
#include "runtime/model/Block.h"

namespace ds {

/// What differs; empty if nothing does. Any NaN is as good as another, and the
/// sums that `run` has rounded otherwise need only be close.
std::string findDifference(const Part &ofHost, const Part &ofDevice,
                           const DeviceRun &run);

} // namespace ds
