// Where records lie in a box that is cut evenly.
#pragma once

#include "runtime/config/Actions.h"
#include "runtime/pipeline/collective/RecordReader.h"

namespace ds {

inline constexpr size_t maxBinDims = 3;

struct BinAxis {
  Key key;
  double lo = 0, hi = 0;
  int64_t cells = 0;

  bool contains(double x) const { return x >= lo && x < hi; }
  /// In cells from `lo`. Dividing last keeps round numbers on the right side
  /// of a face.
  double scale(double x) const { return (x - lo) * double(cells) / (hi - lo); }
  /// Rounding can put a position just below `hi` on the last face.
  int64_t cellAt(double scaled) const {
    return std::min(int64_t(scaled), cells - 1);
  }
};

/// Checks the mesh, and finds its position's keys.
Expected<std::vector<BinAxis>> findAxes(const RecordReader &reader,
                                        const action::BinBox &mesh,
                                        uint64_t maxCells);

} // namespace ds
