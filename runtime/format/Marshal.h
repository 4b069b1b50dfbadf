// Copies records into a block's packed, checksummed columns.
#pragma once

#include "runtime/format/Avx2.h"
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
  explicit ColumnWriter(std::byte *column);

  /// Fastest when each piece but the last is a multiple of columnAlignment.
  /// Meanwhile as many bytes are prefetched from `upcoming`, if it is given.
  void append(ByteSpan bytes, const std::byte *upcoming = nullptr);
  /// Makes the column visible to other threads and returns its checksum.
  uint64_t finish();

private:
  std::byte *column;
  uint64_t writtenBytes = 0;
  std::variant<avx2::LineHash, RunningChecksum> hash;
};

/// Packs `count` records of `field` into `column`; returns their checksum.
uint64_t packColumn(const StridedField &field, const std::byte *records,
                    uint64_t count, std::byte *column);

} // namespace ds
