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
  };
  struct Place {
    size_t share = 0;
    uint64_t offsetBytes = 0;
  };

  std::vector<Share> shares; ///< Of the ranks that have elements.
  std::vector<Place> places; ///< Of each patch.
  /// Keeps the shares' parts alive, if no block does.
  std::shared_ptr<const void> owner;

  const std::byte *memoryOf(size_t patch) const {
    const Share &share = shares[places[patch].share];
    return share.part->columns[share.column] + places[patch].offsetBytes;
  }
};

/// `parts` are in rank order. Ranks may put their fields in any order, and what
/// a rank has no elements of, it may put in any way or not at all. Fails if
/// they otherwise disagree, or if two patches overlap. No column is read.
Expected<std::vector<AssembledField>> assemble(std::span<const RankPart> parts);

} // namespace ds
