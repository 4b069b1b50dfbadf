#include "runtime/jit/device/DeviceValues.h"

#include "runtime/jit/device/CellPlacer.h"

#include <cstring>

namespace ds {

DeviceValues DeviceValues::place(DeviceRun &run, const CellReader &reader,
                                 const Decoder &decoder) {
  return {decoder.field.type, decoder.encoding,
          CellPlacer(run).placeCells({&reader, 1}, decoder.field.type)};
}

DeviceValues DeviceValues::of(DeviceColumns &columns, size_t column,
                              const Decoder &decoder) {
  return {decoder.field.type,
          decoder.encoding,
          {},
          std::bind_front(&DeviceColumns::piece, &columns, column)};
}

abi::device::Values DeviceValues::describe(uint64_t first, uint64_t end) const {
  size_t size = sizeOf(type);
  abi::device::Values values{.cells = piece ? piece(first, end) : all,
                             .firstCell = piece ? int64_t(first) : 0,
                             .scalarBytes = int64_t(size),
                             .isFloat = isFloat(type),
                             .isUnsigned = isUnsigned(type),
                             .missingCount =
                                 int64_t(encoding.missing.size() / size),
                             .isPacked = encoding.isPacked(),
                             .scale = encoding.scale,
                             .offset = encoding.offset};
  static_assert(sizeof(values.missing) == maxMissingValues * sizeof(uint64_t));
  for (int64_t i = 0; i < values.missingCount; ++i)
    std::memcpy(&values.missing[i], &encoding.missing[i * size], size);
  return values;
}

} // namespace ds
