// Spreads records over the cells around them.
#pragma once

#include "runtime/pipeline/collective/BinBox.h"
#include "runtime/pipeline/collective/FixedPoint.h"

#include <array>

namespace ds {

inline constexpr uint64_t maxDepositCells = uint64_t{1} << 36;

/// Where a record lies along one axis. Cells are given as their parts of a
/// place in the grid, so that a corner's place is a sum.
struct Straddle {
  uint64_t cells[2]; ///< Those whose centres are on either side; or its own.
  double upperShare;
};

using Straddles = std::array<std::vector<Straddle>, maxBinDims>;

class Clouds {
public:
  Clouds(const action::Deposit &deposit, BinBox box);

  /// Adds the shares that those records have in `window`. `terms` has a column
  /// for each grid, and `sums` a row for each cell.
  void scatter(RecordReader &reader, Stretch records,
               std::span<const std::vector<double>> terms, Stretch window,
               FixedSum *sums);

private:
  /// Crosses the nearer face of each axis that has a bit in `faces`.
  void moveToImages(unsigned faces, BinBox::Positions &moved) const;
  void place(const BinBox::Positions &at);

  BinBox box;
  bool isLinear;
  /// A bit for each axis whose two faces are shifted against each other by a
  /// tilt. The share beyond such a face is deposited by the record's image.
  unsigned shearedAxes = 0;
  BinBox::Positions positions, images;
  Straddles along;
};

} // namespace ds
