// The table of one sink's `ds.scatter` on a GPU.
#pragma once

#include "abi/KernelAbi.h"
#include "runtime/device/DeviceRun.h"

namespace ds {

/// No term of that magnitude is larger.
double largestOf(abi::device::Magnitudes magnitudes);

class DeviceBins {
public:
  /// `table` is null if the sink has none.
  DeviceBins(DeviceRun &run, const DeviceSink &sink, abi::Table *table,
             uint64_t records, int64_t firstColumn);

  bool hasSpread() const;
  uint64_t rows() const {
    return table ? placed.capacity + placed.isHashed : 0;
  }
  /// Gives the host's table the rows that `collectRows` has left.
  void collect(uint64_t count, std::span<const abi::device::Magnitudes> seen);

  abi::device::Bins placed{};

private:
  DeviceRun &run;
  abi::Table *table;
  RowLayout layout;
  uint64_t terms;
};

} // namespace ds
