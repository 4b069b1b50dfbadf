// Copies records into a block's packed, checksummed columns.
#pragma once

#include "runtime/model/Schema.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/LineHash.h"

namespace ds {

/// How far ahead of itself a loop prefetches each of its fields. A kernel's
/// driver goes on from there.
constexpr uint64_t prefetchAheadBytes(uint64_t fields) {
  return fields >= 8 ? 512 : 4096 / (fields + 1);
}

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

  /// Meanwhile as many bytes are prefetched from `upcoming`, if it is given.
  void append(ByteSpan bytes, const std::byte *upcoming = nullptr);
  /// How much of the column is there to be read before finish().
  uint64_t settledBytes() const {
    return writtenBytes - writtenBytes % columnAlignment;
  }
  /// Makes the column visible to other threads and returns its checksum.
  uint64_t finish();

private:
  /// Only whole lines can bypass the cache, so the last one waits here.
  alignas(columnAlignment) std::byte begunLine[columnAlignment];
  std::byte *column;
  uint64_t writtenBytes = 0;
  std::variant<simd::LineHash, RunningChecksum> hash;
};

/// Packs `count` records of `field` into `column`; returns their checksum.
uint64_t packColumn(const StridedField &field, const std::byte *records,
                    uint64_t count, std::byte *column);

} // namespace ds
