// A field over all ranks, as a step file holds it.
#pragma once

#include "runtime/model/Grid.h"
#include "runtime/model/StepEntry.h"

#include <algorithm>

namespace ds {

inline constexpr int64_t stepFileFormatVersion = 1;

/// In a step file with parts: the shortest way to its fields.
inline constexpr const char *partsRoot = "/ds/parts_root";

struct RankPatch {
  int32_t rank = 0;
  Patch patch; ///< In the global array; records and arrays have one dimension.
  bool operator==(const RankPatch &) const = default;
};

/// What a step file has of the ghost cells that a grid was put with.
enum class StoredGhosts : uint8_t { None, Dropped, Kept };

struct StoredField {
  Field field;
  FieldKind kind = FieldKind::Records;
  Shape shape;                    ///< Without the components.
  std::vector<RankPatch> patches; ///< In rank order. None is empty.
  Cut cut;
  StoredGhosts ghosts = StoredGhosts::None;
  /// The scalar that marks an integer grid's holes, as the dataset has it.
  Bytes fill;
  /// The cells leave no value of their type free for that, so the dataset has
  /// this one, which is twice as wide.
  std::optional<ScalarType> widenedTo;
  std::optional<std::string> group; ///< As in Domain.

  ScalarType datasetType() const { return widenedTo.value_or(field.type); }

  /// It lies under /ds, as the ghosts do, and its name is its path.
  bool isInternal() const { return field.name.starts_with("ds/"); }
  /// The set of a block that has these boxes of it. Records and arrays are
  /// joined, and count from 0.
  Domain setOf(std::vector<Patch> boxes) const {
    Domain set{shape, std::move(boxes), cut,
               ghosts == StoredGhosts::None ? Ghosts::AsPut : Ghosts::Dropped};
    return kind == FieldKind::Grid ? set
                                   : Domain::ofLength(set.ownedCells(), group);
  }
  /// Those of one rank, or of all.
  std::span<const RankPatch> patchesOf(std::optional<int32_t> rank) const {
    if (!rank)
      return patches;
    return std::ranges::equal_range(patches, *rank, {}, &RankPatch::rank);
  }
  /// With a last dimension for the components, if there are several.
  std::vector<uint64_t> datasetShape() const {
    std::vector<uint64_t> extents(shape.begin(), shape.end());
    if (field.components != 1)
      extents.push_back(field.components);
    return extents;
  }
  uint64_t ownedCells() const {
    uint64_t cells = 0;
    for (const RankPatch &each : patches)
      cells += ds::ownedCells(each.patch);
    return cells;
  }
  bool hasHoles() const {
    return ownedCells() < ds::ownedCells(wholeOf(shape));
  }
};

} // namespace ds
