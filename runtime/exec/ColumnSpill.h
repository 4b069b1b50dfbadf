// Kernels write their columns in place, and cannot say how long they will be.
// This moves them to a SpillBuffer as they fill, so that a step's output of any
// size costs little memory.
#pragma once

#include "runtime/model/BlockInput.h"
#include "runtime/support/Clock.h"
#include "runtime/support/SpillBuffer.h"

#include <deque>
#include <map>

namespace ds {

class ColumnSpill {
public:
  /// The scratch file, if one is needed, is in `folder` and has no name.
  explicit ColumnSpill(const Path &folder) : folder(folder), spilled(folder) {}

  const Path folder;

  /// While the columns fill, lets go of the pages that are read of `input`,
  /// which is mapped and must outlive this.
  void sweepBehind(const Part &input);

  /// As ds::allocateColumns().
  Expected<std::vector<std::byte *>> allocateColumns(Part &part);
  /// For whatever fills the columns.
  Progress progress();
  /// Call it once a part has been filled. Its columns may move.
  Status seal(Part &part);
  /// All of that, for a raw part that is a copy of `input`, ghosts aside.
  Expected<Part> copy(const BlockInput &input);

private:
  struct Column {
    const void *owner = nullptr; ///< Its part's memory.
    uint64_t fileOffset = 0;
    uint64_t movedBytes = 0;
  };

  void moveOut(const std::byte *memory, uint64_t endBytes);
  void sweepInput();

  SpillBuffer spilled;
  std::deque<PageSweeper> inputColumns;
  Instant lastSweep = Clock::now();
  /// Those that are not empty, of parts that have yet to be sealed.
  std::map<const std::byte *, Column> columns;
  uint64_t fileBytes = 0;
  uint64_t heldBytes = 0; ///< Of sealed parts that stayed in memory.
};

} // namespace ds
