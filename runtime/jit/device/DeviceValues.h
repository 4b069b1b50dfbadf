// A grid's cells on a GPU, in their order, and how to decode them.
#pragma once

#include "runtime/jit/device/DeviceColumns.h"
#include "runtime/reduce/CellSums.h"

namespace ds {

struct DeviceValues {
  static DeviceValues place(DeviceRun &run, const CellReader &reader,
                            const Decoder &decoder);
  static DeviceValues of(DeviceColumns &columns, size_t column,
                         const Decoder &decoder);

  /// For a kernel that reads no others than from one cell to another.
  abi::device::Values describe(uint64_t first, uint64_t end) const;

  ScalarType type = ScalarType::F64;
  Encoding encoding;
  abi::device::Cells all{};
  /// In place of `all`, gives those from one cell to another.
  std::function<abi::device::Cells(uint64_t, uint64_t)> piece;
};

} // namespace ds
