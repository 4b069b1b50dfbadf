// One grid's sums over the outputs of a window, with a row for each cell.
#pragma once

#include "runtime/model/Grid.h"
#include "runtime/reduce/Rows.h"

#include <functional>
#include <mutex>

namespace ds {

/// One output's cells of a grid, which are added from where they were put.
struct DirectGrid {
  /// Is given values, and the number of those before them.
  using Taker = std::function<void(size_t, std::span<const double>)>;

  size_t column = 0; ///< Of the part, which has none of its rows.
  Domain cells;
  /// Gives each value once, perhaps in several threads; NaN if it is missing.
  std::function<void(const Taker &)> read;
};

class HeldCells {
public:
  uint64_t sizeBytes() const;

  void add(const RowLayout &layout, const DirectGrid &grid);
  void add(const RowLayout &layout, std::span<const Word> later);
  /// Puts these sums before those that `later` has.
  void mergeInto(const RowLayout &layout, std::span<Word> later);
  std::span<const Word> asRows();
  /// The next window will need as much memory again, so that stays.
  void clear();

private:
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
};

} // namespace ds
