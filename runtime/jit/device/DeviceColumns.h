// Columns that a GPU makes a piece at a time, in a buffer of its own.
#pragma once

#include "runtime/device/DeviceRun.h"
#include "runtime/jit/Kernel.h"

namespace ds {

class DeviceColumns {
public:
  /// Has the records from `first` to `end` written to the start of `staged`.
  using Maker = std::function<void(uint64_t first, uint64_t end)>;

  /// The buffer lasts as long as the run's current Scope.
  DeviceColumns(DeviceRun &run, std::vector<Field> fields, uint64_t count);

  /// No more than pieceRecords of one column. Valid until the next call.
  abi::device::Cells piece(size_t column, uint64_t first, uint64_t end);
  /// Copies all to the host, and returns their checksums.
  std::vector<uint64_t> copyTo(std::span<std::byte *const> columns,
                               const std::shared_ptr<const void> &owner);
  void handOver(const TileTaker &take);

  DeviceRun &run;
  const std::vector<Field> fields;
  const uint64_t count, pieceRecords;
  const std::vector<std::byte *> staged;
  Maker make;

private:
  std::optional<std::pair<uint64_t, uint64_t>> made;
};

} // namespace ds
