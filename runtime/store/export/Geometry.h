// Where a step's grids lie in space, for formats that must know.
// docs/other-tools.md gives the rules.
#pragma once

#include "runtime/store/export/Contents.h"

#include <set>

namespace ds {

inline constexpr size_t spaceDims = 3;

/// One dimension of a grid as it was before any slice.
struct GridAxis {
  std::string label;
  double first = 0, spacing = 1;
  int64_t count = 0;
  /// Its place among the stored dimensions; absent if a slice dropped it.
  std::optional<size_t> stored;
  /// The field that has its coordinates, if one has.
  const StoredField *coordinates = nullptr;
  /// Those of its cells, if they are not evenly spaced.
  std::vector<double> uneven;
  /// It has a name of its own, such as `lat`, and nothing says where it lies.
  bool isUnplaced = false;

  double at(int64_t cell) const {
    return uneven.empty() ? first + spacing * double(cell) : uneven[cell];
  }
  std::vector<double> places() const;
  bool operator==(const GridAxis &) const = default;
};

struct GridFrame {
  std::vector<GridAxis> axes;
  /// The stored dimension that counts a vector's components, and is no axis.
  std::optional<size_t> componentDim;
};

/// For each label, 0 for x, 1 for y or 2 for z: by name if they all have those,
/// and otherwise with x last.
std::vector<size_t> directionsOf(const std::vector<std::string> &labels);

class Geometry {
public:
  explicit Geometry(const StepContents &step);

  /// Fails if it is unclear which of the step's `origin` are for this grid.
  Expected<GridFrame> frameOf(const StoredField &grid) const;
  /// Of the cells that records were taken from, from x on.
  Expected<std::vector<Column>> placesOf(const StoredField &cell) const;
  bool isCoordinates(const StoredField &field) const {
    return coordinateFields.contains(&field);
  }

private:
  class Uncut;

  const StepContents &step;
  std::set<const StoredField *> coordinateFields;
};

} // namespace ds
