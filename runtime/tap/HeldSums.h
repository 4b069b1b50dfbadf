// What a rank has summed of a window so far, and has not sent.
#pragma once

#include "runtime/reduce/Tables.h"
#include "runtime/tap/HeldCells.h"

namespace ds {

using DirectGrids = std::span<DirectGrid *const>;

/// Each `part` is of one service on one rank, and its columns are written to.
/// Cells that other ranks may have too are never held: only their step can tell
/// which copy counts.
class HeldSums {
public:
  explicit HeldSums(Reduction reduction) : reduction(std::move(reduction)) {}

  bool isEmpty() const { return steps.empty(); }
  uint64_t sizeBytes() const;
  /// Lengthens a part that has no columns yet, so that giveTo() can fill it.
  void makeRoomIn(Part &part) const;

  /// False if the rank's cells or fields have changed.
  bool suits(const Part &part, DirectGrids direct) const;
  /// Leaves the part without the sums of its step. This and giveTo() fail if a
  /// GPU has lost some outputs, which then count as not having come.
  Status takeFrom(Part &part, DirectGrids direct, int64_t step);
  /// These two leave this empty, unless the part must remain held.
  Status giveTo(Part &part, DirectGrids direct, int64_t step);
  Expected<Tables> release(int32_t rank);
  /// Gives up the memory that is kept for the next window.
  void freeIfEmpty();

private:
  struct Added {
    bool hasStep = true;
    Status loss; ///< Of this step, or of earlier ones.
  };

  Added add(const Part &part, DirectGrids direct, int64_t step);
  /// Leaves the part without the sums that were added.
  void hold(Part &part, int64_t step, const Added &added);
  Status moveFor(DirectGrids direct);
  Status addGrids(const Part &part, DirectGrids direct);
  void mergeInto(Part &part);
  void clear();

  Reduction reduction;
  std::vector<int64_t> steps;
  Part described; ///< The newest that was taken, without its columns.
  RowTable bins;
  std::vector<HeldCells> boxes; ///< For each grid.
};

} // namespace ds
