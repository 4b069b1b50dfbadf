// Finds a field's cells by their number, as CellReader goes through them.
#pragma once

#include "compiler/device/library/Threads.h"

namespace ds::abi::device {

/// The last of `count` rising numbers that is no more than `wanted`.
template <class At>
int64_t lastAtMost(int64_t count, int64_t wanted, At at) {
  int64_t low = 0;
  while (count > 1) {
    int64_t half = count / 2;
    low += at(low + half) <= wanted ? half : 0;
    count -= half;
  }
  return low;
}

DS_ROUTINE(const Walk *, findWalk, (const Cells *cells, int64_t cell)) {
  return cells->walks + lastAtMost(cells->walkCount, cell, [&](int64_t i) {
           return cells->walks[i].firstCell;
         });
}

DS_ROUTINE(const char *, findCell, (const Walk *walk, int64_t cell)) {
  uint64_t rest = cell - walk->firstCell;
  const char *address = walk->origin;
  for (int64_t d = 0; d < walk->lineCount; ++d) {
    const Line &line = walk->lines[d];
    uint64_t outer = d + 1 < walk->lineCount ? rest / line.count : 0;
    int64_t place = line.first + (rest - outer * line.count) * line.step;
    place = place < 0 ? 0 : place >= line.limit ? line.limit - 1 : place;
    address += place * line.pitchBytes;
    rest = outer;
  }
  return address;
}

/// Such a walk has a line for each dimension, in the grid's own coordinates.
DS_ROUTINE(int64_t, coordinate, (const Walk *walk, int64_t cell, int64_t dim)) {
  uint64_t rest = cell - walk->firstCell;
  const Line *line = walk->lines;
  for (; line < walk->lines + walk->lineCount - 1 - dim; ++line)
    rest /= line->count;
  return line->first + rest % line->count * line->step;
}

inline const char *findScalar(const Cells &cells, int64_t cell,
                              int64_t component, int64_t scalarBytes) {
  if (!cells.walks)
    return cells.first + cell * cells.strideBytes + component * scalarBytes;
  const Walk *walk = findWalk(&cells, cell);
  return findCell(walk, cell) + component * walk->componentBytes;
}

inline uint64_t loadBits(const void *scalar, int64_t scalarBytes) {
  return scalarBytes == 8   ? *static_cast<const uint64_t *>(scalar)
         : scalarBytes == 4 ? *static_cast<const uint32_t *>(scalar)
         : scalarBytes == 2 ? *static_cast<const uint16_t *>(scalar)
                            : *static_cast<const uint8_t *>(scalar);
}

/// Writes so many scalars of the cells from `first` on, side by side.
DS_KERNEL packCells(const Cells *cells, int64_t first, int64_t scalars,
                    int64_t components, int64_t scalarBytes, void *to) {
  uint64_t i = threadInGrid();
  if (i >= uint64_t(scalars))
    return;
  uint64_t bits = loadBits(
      findScalar(*cells, first + i / components, i % components, scalarBytes),
      scalarBytes);
  if (scalarBytes == 8)
    static_cast<uint64_t *>(to)[i] = bits;
  else if (scalarBytes == 4)
    static_cast<uint32_t *>(to)[i] = bits;
  else if (scalarBytes == 2)
    static_cast<uint16_t *>(to)[i] = bits;
  else
    static_cast<uint8_t *>(to)[i] = bits;
}

/// Follows the first `period` words with copies of them.
DS_KERNEL repeatWords(uint64_t *words, uint64_t period, uint64_t count) {
  if (uint64_t i = threadInGrid(); i >= period && i < count)
    words[i] = words[i % period];
}

} // namespace ds::abi::device
