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
  Clouds(const action::Deposit &deposit, std::vector<BinAxis> axes)
      : axes(std::move(axes)),
        isLinear(deposit.shape == action::Deposit::Shape::Linear),
        isPeriodic(deposit.isPeriodic) {}

  void place(RecordReader &reader, Stretch records);
  /// Adds the shares that those records have in `window`. `terms` has a column
  /// for each grid, and `sums` a row for each cell.
  void scatter(std::span<const std::vector<double>> terms, Stretch window,
               FixedSum *sums) const;

private:
  std::vector<BinAxis> axes;
  bool isLinear, isPeriodic;
  std::vector<double> positions;
  Straddles along;
};

} // namespace ds
