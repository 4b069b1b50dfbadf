// The cell that a step's positions repeat in, as its attributes describe it.
#pragma once

#include "runtime/model/Attributes.h"

namespace ds {

/// Its edges run from `lo` along (lx, 0, 0), (xy, ly, 0) and (xz, yz, lz),
/// where l is `hi - lo`.
struct PeriodicCell {
  using Vector = std::array<double, 3>;

  /// From `cell_lo`, `cell_hi`, `cell_tilt` and `cell_periodic`, or from the
  /// periods in `cell`. A group's own come first. Absent if there is none.
  static Expected<std::optional<PeriodicCell>> of(const Attributes &attributes,
                                                  std::string_view group);
  /// Whether it is one of the first four.
  static bool isAttribute(std::string_view name);
  /// For a message, when there is none.
  static constexpr const char *lacking =
      "the step has no attribute 'cell' or 'cell_hi' to give its periodic cell";

  /// All four, with three values each.
  Attributes asAttributes() const;
  Vector edge(size_t axis) const;

  Vector lo{}, hi{};
  Vector tilt{}; ///< xy, xz, yz.
  std::array<bool, 3> isPeriodic{};
};

} // namespace ds
