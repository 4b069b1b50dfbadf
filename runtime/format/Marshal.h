// Copies records into a block's packed, checksummed columns.
#pragma once

#include "runtime/format/Checksum.h"
#include "runtime/format/Schema.h"

namespace ds {

/// A column starts on this boundary, and may be written up to the next one.
inline constexpr size_t columnAlignment = 64;

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

/// Fills a column from pieces that are still in the cache, checksumming them
/// on the way. A large column is written past the cache.
class ColumnWriter {
public:
  explicit ColumnWriter(std::byte *column) : column(column) {}

  /// Fastest when each piece is a multiple of columnAlignment.
  void append(ByteSpan bytes);
  /// Makes the column visible to other threads and returns its checksum.
  uint64_t finish();

private:
  RunningChecksum running;
  std::byte *column;
  uint64_t writtenBytes = 0;
};

/// Packs `count` records of `field` into `column`; returns their checksum.
uint64_t packColumn(const StridedField &field, const std::byte *records,
                    uint64_t count, std::byte *column);

} // namespace ds
