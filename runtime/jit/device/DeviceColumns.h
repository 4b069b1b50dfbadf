// Columns that a GPU makes a piece at a time, in a buffer of its own.
#pragma once

#include "runtime/device/DeviceRun.h"
#include "runtime/jit/Kernel.h"

namespace ds {

/// Returns each column's checksum. `begin` is given the number of a piece,
/// begins to download that of each column, and returns where they will be.
std::vector<uint64_t>
downloadPieces(DeviceRun &run, size_t columns, uint64_t pieces,
               const std::function<std::vector<ByteSpan>(uint64_t)> &begin);

class DeviceColumns {
public:
  /// Has the records from `first` to `end` written to the start of `staged`.
  using Maker = std::function<void(uint64_t first, uint64_t end)>;

  /// The buffer lasts as long as the run's current Scope. But with `keepsWhole`
  /// it has all the records and lasts for the step, if there is room for that.
  DeviceColumns(DeviceRun &run, std::vector<Field> fields, uint64_t count,
                bool keepsWhole = false);

  /// No more than pieceRecords of one column. Valid until the next call.
  abi::device::Cells piece(size_t column, uint64_t first, uint64_t end);
  /// All of one column, if it is kept whole.
  const std::byte *whole(size_t column) {
    piece(column, 0, count);
    return staged[column];
  }
  /// Copies all to the host, and returns their checksums.
  std::vector<uint64_t> copyTo(std::span<std::byte *const> columns,
                               const std::shared_ptr<const void> &owner);
  void handOver(const TileTaker &take);

  DeviceRun &run;
  const std::vector<Field> fields;
  const uint64_t count;
  uint64_t pieceRecords;
  std::vector<std::byte *> staged;
  std::optional<Error> whyNotWhole; ///< If that was asked for in vain.
  Maker make;

private:
  bool borrowWhole();

  std::optional<std::pair<uint64_t, uint64_t>> made;
};

} // namespace ds
