// Puts the ranks' parts of a step together, and checks that they fit.
#pragma once

#include "runtime/model/Block.h"
#include "runtime/store/StoredField.h"

namespace ds {

struct RankPart {
  int32_t rank = 0;
  const Part *part = nullptr;
};

/// A field whose elements are still in the ranks' columns, ghosts and all.
struct AssembledField : StoredField {
  struct Share {
    const Part *part = nullptr;
    size_t column = 0;
    int32_t rank = 0;
  };
  struct Place {
    size_t share = 0;
    uint64_t offsetBytes = 0;
  };

  std::vector<Share> shares; ///< Of the ranks that have elements.
  std::vector<Place> places; ///< Of each patch.
  /// Keeps the shares' parts alive, if no block does.
  std::shared_ptr<const void> owner;
  /// Ranks may have the same cells of it, and the lowest one's are stored.
  bool mayRepeat = false;

  const std::byte *memoryOf(size_t patch) const {
    const Share &share = shares[places[patch].share];
    return share.part->columns[share.column] + places[patch].offsetBytes;
  }
};

/// Whether ranks may put the same cells of a grid with so many dimensions.
using RepeatTest = std::function<bool(const std::string &grid, size_t dims)>;

Error unlikeCopies(const std::string &grid, int32_t rank, int32_t earlierRank);

/// `parts` are in rank order. Ranks may put their fields in any order, and what
/// a rank has no elements of, it may put in any way or not at all. Fails if
/// they otherwise disagree, or if two patches overlap. Only the columns of
/// repeated cells are read.
Expected<std::vector<AssembledField>>
assemble(std::span<const RankPart> parts, const RepeatTest &mayRepeat = {});

} // namespace ds
