// The numbers that a grid's cells stand for.
#pragma once

#include "compiler/device/library/Cells.h"

namespace ds::abi::device {

inline double numberOf(const Values &values, uint64_t bits) {
  int unused = 64 - 8 * int(values.scalarBytes);
  if (!values.isFloat)
    return values.isUnsigned ? double(bits)
                             : double(int64_t(bits << unused) >> unused);
  return values.scalarBytes == 8 ? realIn(bits)
         : values.scalarBytes == 4
             ? double(__builtin_bit_cast(float, uint32_t(bits)))
             : double(__builtin_bit_cast(_Float16, uint16_t(bits)));
}

/// As decodeComponent().
inline double meaningOf(const Values &values, int64_t cell, int64_t component) {
  uint64_t bits = loadBits(findScalar(values.cells, cell - values.firstCell,
                                      component, values.scalarBytes),
                           values.scalarBytes);
  double number = numberOf(values, bits);
  for (int64_t i = 0; i < values.missingCount; ++i)
    if (uint64_t mark = values.missing[i];
        values.isFloat ? numberOf(values, mark) == number : mark == bits)
      return __builtin_nan("");
  return values.isPacked ? number * values.scale + values.offset : number;
}

} // namespace ds::abi::device
