#include "runtime/format/Marshal.h"

#include "runtime/format/Checksum.h"

#include <cstring>

namespace ds {

uint64_t packColumn(const StridedField &field, const std::byte *records,
                    uint64_t count, std::byte *column) {
  size_t recordBytes = field.field.recordBytes();
  for (uint64_t i = 0; i < count; ++i)
    std::memcpy(column + i * recordBytes, records + i * field.strideBytes,
                recordBytes);
  return checksum({column, count * recordBytes});
}

} // namespace ds
