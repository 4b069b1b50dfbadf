// A reduction's partial result: tables that merge with those of other ranks.
// These say what a part's columns mean, if it holds one. runtime/reduce/ has
// what is done with them.
#pragma once

#include "runtime/model/Grid.h"
#include "runtime/model/Schema.h"

namespace ds {

/// One component of a field.
struct FieldComponent {
  Field field;
  uint32_t index = 0;
  DS_WIRE(field, index)

  /// Such as "v[2]".
  std::string name() const {
    return field.name +
           (field.components == 1 ? "" : "[" + std::to_string(index) + "]");
  }
  bool operator==(const FieldComponent &) const = default;
};

/// What a `binning` or a `deposit` reads, once its names have met the fields.
struct BinnedFields {
  std::string group;
  std::vector<FieldComponent> axes;
  std::optional<FieldComponent> weight;
  /// For each of binnedValues(), its components.
  std::vector<std::vector<FieldComponent>> values;
  DS_WIRE(group, axes, weight, values)

  bool operator==(const BinnedFields &) const = default;
};

/// An axis of bins, as it was at one step. One by key has none.
struct BinRange {
  double lo = 0, hi = 0;
  int64_t bins = 0;
  std::vector<double> period; ///< As in BinAxis.
  DS_WIRE(lo, hi, bins, period)

  bool operator==(const BinRange &) const = default;
};

/// A grid that is coarsened, probed or summed over time.
struct ReducedGrid {
  /// An axis that the reduction has no number for, and that stays as it is.
  static constexpr int32_t passes = -1;

  Field field;
  Shape shape;
  Cut cut;
  /// For each of its axes: which of the reduction's it is, or `passes`.
  std::vector<int32_t> axes;
  bool isWeighted = false;
  bool isCoordinates = false; ///< Of an axis of the other grids.
  /// Ranks may have the same cells. So they send them unreduced, to be counted
  /// once.
  bool mayRepeat = false;
  DS_WIRE(field, shape, cut, axes, isWeighted, isCoordinates, mayRepeat)

  bool operator==(const ReducedGrid &) const = default;
};

/// For bins, the part has a column of keys and one of rows. For each grid it
/// has a column of rows, which is a grid itself, or else has keys before it.
struct Partial {
  std::optional<BinnedFields> binned;
  std::vector<BinRange> ranges;
  std::vector<ReducedGrid> grids;
  DS_WIRE(binned, ranges, grids)

  bool isEmpty() const { return !binned && grids.empty(); }
  bool operator==(const Partial &) const = default;
};

} // namespace ds
