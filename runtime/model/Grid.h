// Where a field's elements lie in a global array.
#pragma once

#include "runtime/support/Wire.h"

namespace ds {

inline constexpr size_t maxDims = 8;

/// Extents or coordinates, slowest first: the order of a step file.
using Shape = std::vector<int64_t>;

/// A patch along one dimension.
struct Axis {
  int64_t offset = 0, count = 0;
  int64_t ghostLo = 0, ghostHi = 0;
  DS_WIRE(offset, count, ghostLo, ghostHi)

  int64_t end() const { return offset + count; }
  int64_t inMemory() const { return ghostLo + count + ghostHi; }
  auto operator<=>(const Axis &) const = default;
};

/// A box of cells that one rank owns, and the ghosts around it in memory.
using Patch = std::vector<Axis>;

uint64_t ownedCells(const Patch &patch);
uint64_t cellsInMemory(const Patch &patch);
Patch wholeOf(const Shape &shape);
Shape shapeOf(const Patch &patch);
/// The owned cells that both have; absent if there are none.
std::optional<Patch> intersect(const Patch &a, const Patch &b);
/// Two of `patches` that own a cell in common, if any do.
std::optional<std::pair<size_t, size_t>>
findOverlap(std::span<const Patch *const> patches);

/// "[0:8, 16:32]", as NumPy would index it.
std::string describe(const Patch &patch);
/// "(8, 32)"
std::string describe(const Shape &shape);

/// The cells that a slice takes along one dimension of a grid.
struct CutAxis {
  int64_t start = 0, step = 1, count = 0;
  bool dropped = false; ///< It is one plane, and the result lacks the axis.
  DS_WIRE(start, step, count, dropped)

  /// Those that `axis` owns, numbered along the cut.
  Axis within(const Axis &axis) const;
  bool operator==(const CutAxis &) const = default;
};

/// Empty for a whole grid.
using Cut = std::vector<CutAxis>;

/// What stands around a grid's patches.
enum class Ghosts : uint8_t {
  AsPut,   ///< The ghost cells that the application put, if it put any.
  Dropped, ///< It put some, and they were not kept.
  /// It put none. Any that a patch has are the cells of other patches.
  Borrowed,
  Last = Borrowed
};

enum class FieldKind : uint8_t { Records, Array, Grid, Last = Grid };

/// One rank's elements of a set of fields: records, the cells of a grid, or an
/// array with a length of its own. In a column the patches follow one another,
/// each with its ghosts.
struct Domain {
  Shape shape; ///< Empty unless it is a grid. Others have one patch, from 0.
  std::vector<Patch> patches; ///< None of them is empty.
  Cut cut;                    ///< How it was taken from a larger grid.
  Ghosts ghosts = Ghosts::AsPut;
  /// Only records have a name. It is empty for those that are in no group.
  std::optional<std::string> group;
  DS_WIRE(shape, patches, cut, ghosts, group)

  /// An array, or a group's records.
  static Domain ofLength(uint64_t count, std::optional<std::string> group = {});
  bool isGrid() const { return !shape.empty(); }
  FieldKind kind() const {
    return group      ? FieldKind::Records
           : isGrid() ? FieldKind::Grid
                      : FieldKind::Array;
  }
  uint64_t ownedCells() const;
  uint64_t cellsInMemory() const;
  bool hasGhosts() const { return ownedCells() != cellsInMemory(); }
  /// Whether the application put ghosts, be they still here or not.
  bool wasPutWithGhosts() const {
    return ghosts == Ghosts::Dropped ||
           (ghosts == Ghosts::AsPut && hasGhosts());
  }
  /// Whether both have the same cells in the same order, ghosts aside.
  bool linesUpWith(const Domain &other) const;
  /// What `taken` leaves of it, with no ghosts.
  Domain after(const Cut &taken) const;
  /// Fails if a patch is not inside the grid, or is larger than `maxCells`.
  Status validate(uint64_t maxCells) const;
  bool operator==(const Domain &) const = default;
};

} // namespace ds
