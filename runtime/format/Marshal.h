// Copies records into a block's packed, checksummed columns.
#pragma once

#include "runtime/format/Schema.h"

namespace ds {

/// A column starts on this boundary, and may be written up to the next one.
inline constexpr size_t columnAlignment = 64;

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

/// Packs `count` records of `field` into `column`; returns their checksum.
uint64_t packColumn(const StridedField &field, const std::byte *records,
                    uint64_t count, std::byte *column);

} // namespace ds
