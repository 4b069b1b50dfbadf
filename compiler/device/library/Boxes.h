// Sums a grid's cells in boxes. A thread adds those of one piece of one box, in
// their order, just as the host would.
#pragma once

#include "compiler/device/library/Values.h"

namespace ds::abi::device {

/// The part of a box that lies in its patch.
class Box {
public:
  Box(const Boxes &all, uint64_t number)
      : dims(all.dims), first(all.firstCell) {
    int64_t pitch = 1;
    for (int64_t d = dims; d-- > 0; pitch *= all.cells[d]) {
      int64_t side = all.boxCells[d], end = all.cells[d];
      uint64_t boxes = uint64_t(all.lead[d] + end + side - 1) / side;
      int64_t start = number % boxes * side - all.lead[d];
      number /= boxes;
      end = start + side < end ? start + side : end;
      start = start < 0 ? 0 : start;
      first += start * pitch;
      size *= extents[d] = end - start;
      pitches[d] = pitch;
    }
  }

  int64_t cells() const { return size; }
  /// Among the rank's cells; these rise with `place`.
  int64_t cellAt(uint64_t place) const {
    int64_t cell = first;
    for (int64_t d = dims; d-- > 0; place /= extents[d])
      cell += place % extents[d] * pitches[d];
    return cell;
  }

private:
  int64_t dims, first, size = 1;
  int64_t extents[mostDims], pitches[mostDims];
};

/// Adds only the cells from `first` to `end`.
DS_KERNEL sumBoxes(const Boxes *all, int64_t first, int64_t end) {
  uint64_t thread = threadInGrid(), row = thread / all->components;
  int64_t piece = row / all->boxes;
  if (piece >= all->pieces)
    return;
  Box box(*all, all->firstBox + row % all->boxes);
  int64_t place = piece * pieceCells, last = place + pieceCells;
  last = last < box.cells() ? last : box.cells();
  if (place >= last || box.cellAt(last - 1) < first)
    return;
  if (box.cellAt(place) < first)
    place += 1 + lastAtMost(last - place, first - 1,
                            [&](int64_t i) { return box.cellAt(place + i); });

  Sums sums{uint8_t(all->sums)};
  uint32_t greatest[2] = {};
  auto note = [&](int which, double number) {
    if (__builtin_isfinite(number) && magnitudeOf(number) > greatest[which])
      greatest[which] = magnitudeOf(number);
  };
  for (int64_t cell; place < last && (cell = box.cellAt(place)) < end;
       ++place) {
    double weight = all->isWeighted ? meaningOf(all->weights, cell, 0) : 1;
    if (!(__builtin_fabs(weight) > 0))
      continue;
    double value = meaningOf(all->values, cell, thread % all->components);
    sums.add(all->rows + thread * sums.words(), value, weight);
    note(0, weight);
    note(1, value);
  }
  for (int which = 0; which < 2; ++which)
    raiseAtomically(&all->magnitudes[which].greatest, greatest[which]);
}

} // namespace ds::abi::device
