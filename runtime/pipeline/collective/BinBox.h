// Where records lie in a box that is cut evenly, and that may lie in a periodic
// cell.
#pragma once

#include "runtime/config/Actions.h"
#include "runtime/pipeline/collective/RecordReader.h"

#include <array>
#include <cmath>

namespace ds {

inline constexpr size_t maxBinDims = 3;

struct BinAxis {
  /// What becomes of a position that is outside.
  enum class Ends : uint8_t { LeaveOut, Wrap, Clamp };

  Key key;
  double lo = 0, hi = 0;
  int64_t cells = 0;
  Ends ends = Ends::LeaveOut;
  /// The periodic cell's edge along this axis, in the box's axes. Zeros if
  /// there are no images along it.
  std::array<double, maxBinDims> period{};

  bool contains(double x) const { return x >= lo && x < hi; }
  double spacing() const { return (hi - lo) / double(cells); }
  /// In cells from `lo`. Dividing last keeps round numbers on the right side
  /// of a face.
  double scale(double x) const { return (x - lo) * double(cells) / (hi - lo); }
  /// The same, from 0 to `cells`. NaN if it is left out.
  double place(double x) const {
    double scaled = scale(x), end = double(cells);
    if (contains(x))
      return scaled;
    if (ends == Ends::LeaveOut || !std::isfinite(scaled))
      return NAN;
    if (ends == Ends::Clamp)
      return std::clamp(scaled, 0.0, end);
    scaled = std::fmod(scaled, end);
    return scaled < 0 ? scaled + end : scaled;
  }
  /// Rounding can put a position just below `hi` on the last face.
  int64_t cellAt(double scaled) const {
    return std::min(int64_t(scaled), cells - 1);
  }
};

class BinBox {
public:
  /// A column for each axis.
  using Positions = std::array<std::vector<double>, maxBinDims>;

  /// Checks the mesh, and finds its position's keys. With `isPeriodic`, the box
  /// is one period along every axis.
  static Expected<BinBox> find(const RecordReader &reader,
                               const action::BinBox &mesh, bool isPeriodic,
                               uint64_t maxCells);

  /// A record that is outside the box is read as an image that may be inside.
  void read(RecordReader &reader, Stretch records, Positions &to) const;
  /// Moves those that are outside along one axis by whole periods, to their
  /// first image at or above `lo`.
  void wrap(size_t d, Positions &positions) const;

  std::vector<BinAxis> axes;
  /// Those with a `period`. A move along one shifts only the later ones.
  std::vector<size_t> wrapOrder;
  /// For the attribute `dimensions`.
  std::vector<std::string> axisNames;
};

/// "v[2]" gives "v_2", a name that an operator can read.
std::string withoutBrackets(std::string key);

} // namespace ds
