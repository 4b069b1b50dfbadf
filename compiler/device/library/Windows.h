// Sums a grid over the outputs of a window. A thread has one value of one cell.
#pragma once

#include "compiler/device/library/Values.h"

namespace ds::abi::device {

/// Adds so many values, from those of the cell `first` on, to a row each.
DS_KERNEL addOutput(const Values *values, int64_t components, int64_t first,
                    uint64_t count, int64_t bits, uint64_t *rows,
                    uint64_t *outputs) {
  uint64_t i = threadInGrid();
  if (i >= count)
    return;
  Sums sums{uint8_t(bits)};
  sums.add(rows + i * sums.words(),
           meaningOf(*values, first + i / components, i % components), 1);
  if (i == 0)
    ++*outputs;
}

/// Raises `greatest` to the ValueKind of each value.
DS_KERNEL findKinds(const Values *values, int64_t components, uint64_t count,
                    uint32_t *greatest) {
  if (uint64_t i = threadInGrid(); i < count)
    raiseAtomically(greatest, uint32_t(kindOf(meaningOf(*values, i / components,
                                                        i % components))));
}

} // namespace ds::abi::device
