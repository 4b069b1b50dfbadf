// What a rank has summed of a window so far, and has not sent.
#pragma once

#include "runtime/reduce/HeldCells.h"
#include "runtime/reduce/Tables.h"

namespace ds {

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
  bool suits(const Part &part, std::span<const DirectGrid> direct) const;
  /// Leaves the part without the sums of its step.
  void takeFrom(Part &part, std::span<const DirectGrid> direct, int64_t step);
  /// These two leave this empty.
  void giveTo(Part &part);
  Expected<Tables> release(int32_t rank);

private:
  void clear();

  Reduction reduction;
  std::vector<int64_t> steps;
  Part described; ///< The newest that was taken, without its columns.
  RowTable bins;
  std::vector<HeldCells> boxes; ///< For each grid.
};

} // namespace ds
