// Does on a GPU what CellSums::ofBoxes does on the host.
#pragma once

#include "runtime/device/DeviceRun.h"
#include "runtime/model/Encoding.h"
#include "runtime/reduce/Grids.h"

namespace ds {

/// A grid's cells, in their order.
struct DeviceValues {
  ScalarType type = ScalarType::F64;
  Encoding encoding;
  abi::device::Cells all{};
  /// In place of `all`, gives those from one cell to another.
  std::function<abi::device::Cells(uint64_t, uint64_t)> piece;
};

/// Whether less would then cross to the host.
bool gainsFromDevice(const GridRows &plan);

/// A piece is never asked for more than `mostCells`.
void sumBoxesOnDevice(DeviceRun &run, const GridRows &plan, const Domain &cells,
                      const DeviceValues &values, const DeviceValues *weights,
                      uint64_t mostCells, Word *rows);

} // namespace ds
