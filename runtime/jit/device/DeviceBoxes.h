// Does on a GPU what CellSums::ofBoxes does on the host.
#pragma once

#include "runtime/jit/device/DeviceValues.h"

namespace ds {

/// Whether less would then cross to the host.
bool gainsFromDevice(const GridRows &plan);

/// A piece is never asked for more than `mostCells`.
void sumBoxesOnDevice(DeviceRun &run, const GridRows &plan, const Domain &cells,
                      const DeviceValues &values, const DeviceValues *weights,
                      uint64_t mostCells, Word *rows);

} // namespace ds
