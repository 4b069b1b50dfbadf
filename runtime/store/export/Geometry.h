// Where a step's grids and records lie in space, for formats that must know.
// The last dimension of a grid is x; docs/other-tools.md gives the rules.
#pragma once

#include "runtime/store/StoredField.h"

namespace ds {

inline constexpr size_t spaceDims = 3;

/// One dimension of a grid as it was before any slice.
struct GridAxis {
  std::string label;
  double first = 0, spacing = 1;
  int64_t count = 0;
  /// Its place among the stored dimensions; absent if a slice dropped it.
  std::optional<size_t> stored;

  bool operator==(const GridAxis &) const = default;
};

/// One coordinate of the records: `origin + spacing * field[component]`.
struct Coordinate {
  const StoredField *field = nullptr;
  uint32_t component = 0;
  double origin = 0, spacing = 1;
};

/// What other formats are made from.
struct StepContents {
  int64_t step = 0;
  std::vector<const StoredField *> fields;
  Attributes attributes;
  /// The fields that have the records' x, y and z; guessed if empty.
  std::vector<std::string> positionFields;
  bool complete = true;

  /// Its attributes, and then `complete`.
  std::vector<Attribute> markedAttributes() const;
  /// An attribute's values, if it is `count` numbers.
  std::optional<std::vector<double>> numbers(std::string_view name,
                                             size_t count) const;
  std::vector<GridAxis> axesOf(const StoredField &grid) const;
  /// From x on. None if nothing says where the records are.
  Expected<std::vector<Coordinate>> position() const;
};

} // namespace ds
