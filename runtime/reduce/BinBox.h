// Where records lie in a box that is cut evenly, and that may lie in a periodic
// cell.
#pragma once

#include "runtime/model/Attributes.h"
#include "runtime/model/Partial.h"
#include "runtime/model/Reduction.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace ds {

inline constexpr size_t maxBinDims = 3;

struct BinAxis {
  /// What becomes of a position that is outside.
  enum class Ends : uint8_t { LeaveOut, Wrap, Clamp };

  double lo = 0, hi = 0;
  int64_t cells = 0;
  Ends ends = Ends::LeaveOut;
  /// The periodic cell's edge along this axis, in the box's axes. Zeros if
  /// there are no images along it.
  std::array<double, maxBinAxes> period{};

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
  /// Rounding must not leave an image outside a box that holds every point.
  double greatestImage() const {
    return ends == Ends::Wrap ? std::nextafter(hi, lo) : INFINITY;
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

  /// Checks the mesh, and lays it in the step's periodic cell. `position` is in
  /// `group`, and is empty if the step has no fields. With `isPeriodic`, the
  /// box is one period along every axis.
  static Expected<BinBox> fit(const Mesh &mesh, bool isPeriodic,
                              std::span<const FieldComponent> position,
                              const std::string &group,
                              const Attributes &attributes);

  /// A record that is outside the box moves to an image that may be inside.
  void wrap(Positions &positions) const;

  std::vector<BinRange> ranges() const;

  std::vector<BinAxis> axes;
  /// Those with a `period`. A move along one shifts only the later ones.
  std::vector<size_t> wrapOrder;
};

Error tooFewComponents(const Mesh &mesh, size_t components);

/// Whether its name or its place in a vector says which of x, y and z it is.
bool namesAnAxis(const FieldComponent &key);
/// The axis of the periodic cell that the d-th of `position` runs along.
size_t cellAxisOf(std::span<const FieldComponent> position, size_t d);

/// For the attribute `dimensions`.
std::vector<std::string> nameAxes(std::span<const FieldComponent> position,
                                  const std::string &group);

} // namespace ds
