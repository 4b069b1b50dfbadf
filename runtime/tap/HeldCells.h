// One grid's sums over the outputs of a window, with a row for each cell.
#pragma once

#include "runtime/jit/device/DeviceRows.h"

#include <mutex>

namespace ds {

/// They are all on the host or all on a GPU, so they are added in one order.
/// After a failure they are void.
class HeldCells {
public:
  /// Of the host's memory.
  uint64_t sizeBytes() const;

  /// Has the sums where the next output's will be added: on the GPU if that has
  /// the `next` grid, and has room for them or has had them so far.
  Status moveFor(const DirectGrid *next);
  bool isOnDevice() const { return onDevice.has_value(); }
  /// For the host, the grid must have been fetched.
  Status add(DirectGrid &grid);
  /// Writes the rows, once `last` has been added. `owner` keeps `to` alive.
  Status copyTo(std::span<Word> to, const DirectGrid &last,
                const std::shared_ptr<const void> &owner);

  /// These three need the sums on the host.
  void add(const RowLayout &layout, std::span<const Word> later);
  /// Puts these sums before those that `later` has.
  void mergeInto(const RowLayout &layout, std::span<Word> later);
  std::span<const Word> asRows();

  /// The next window will need as much of the host's memory, so that stays.
  void clear();

private:
  Status moveToHost();
  void addOnHost(const DirectGrid &grid);
  void addToTotals(size_t first, std::span<const double> values,
                   std::once_flag &makesMissed);
  double countAt(size_t i) const {
    return double(outputs - (missed.empty() ? 0 : missed[i]));
  }

  std::vector<Word> rows;
  /// A mean needs no rows: nearly every cell counts every output, so that only
  /// its total has to be read and written.
  std::vector<double> totals;
  std::vector<uint32_t> missed; ///< Empty until a value is missing.
  uint32_t outputs = 0;
  std::optional<DeviceRows> onDevice;
};

} // namespace ds
