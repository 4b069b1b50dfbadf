#include "runtime/format/Marshal.h"

#include "runtime/format/Avx2.h"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace ds {
namespace {

/// Up to here a column is written through the cache, where its reader may
/// still find it.
constexpr uint64_t cachedBytes = 256 << 10;

/// Short enough that the next piece's prefetches overlap this one's work.
constexpr size_t pieceBytes = 1024;
constexpr size_t prefetchAheadBytes = 4096;
constexpr size_t stageBytes = 16 << 10;

/// A constant size turns the memcpy into a load and a store.
template <size_t Size>
void gather(std::byte *to, const std::byte *from, size_t count, size_t stride,
            size_t sizeBytes = Size) {
  for (size_t i = 0; i < count; ++i) {
    __builtin_prefetch(from + i * stride + prefetchAheadBytes);
    std::memcpy(to + i * sizeBytes, from + i * stride, Size ? Size : sizeBytes);
  }
}

void gatherRecords(std::byte *to, const std::byte *from, size_t count,
                   size_t stride, size_t sizeBytes) {
  switch (sizeBytes) {
  case 4:
    return gather<4>(to, from, count, stride);
  case 8:
    return gather<8>(to, from, count, stride);
  case 12:
    return gather<12>(to, from, count, stride);
  case 24:
    return gather<24>(to, from, count, stride);
  default:
    return gather<0>(to, from, count, stride, sizeBytes);
  }
}

} // namespace

void ColumnWriter::append(ByteSpan bytes) {
  if (bytes.empty())
    return;
  running.add(bytes);
  std::byte *to = column + writtenBytes;
  size_t streamedBytes = 0;
#ifdef __x86_64__
  if (writtenBytes >= cachedBytes && avx2::available() &&
      reinterpret_cast<uintptr_t>(to) % columnAlignment == 0) {
    streamedBytes = bytes.size() / columnAlignment * columnAlignment;
    avx2::streamLines(to, bytes.data(), streamedBytes);
  }
#endif
  if (streamedBytes < bytes.size())
    std::memcpy(to + streamedBytes, bytes.data() + streamedBytes,
                bytes.size() - streamedBytes);
  writtenBytes += bytes.size();
}

uint64_t ColumnWriter::finish() {
#ifdef __x86_64__
  if (writtenBytes > cachedBytes)
    _mm_sfence();
#endif
  return running.value();
}

uint64_t packColumn(const StridedField &field, const std::byte *records,
                    uint64_t count, std::byte *column) {
  size_t recordBytes = field.field.recordBytes();
  ColumnWriter writer(column);
  if (field.strideBytes == recordBytes) {
    uint64_t totalBytes = count * recordBytes;
    for (uint64_t at = 0; at < totalBytes; at += pieceBytes) {
      for (size_t line = 0; line < pieceBytes; line += columnAlignment)
        __builtin_prefetch(records + at + prefetchAheadBytes + line);
      writer.append({records + at, std::min(pieceBytes, totalBytes - at)});
    }
    return writer.finish();
  }

  // This many records fill whole lines, whatever their size.
  constexpr uint64_t batch = 2 * columnAlignment;
  if (batch * recordBytes > stageBytes) {
    for (uint64_t i = 0; i < count; ++i)
      writer.append({records + i * field.strideBytes, recordBytes});
    return writer.finish();
  }
  alignas(columnAlignment) std::byte stage[stageBytes];
  for (uint64_t first = 0; first < count; first += batch) {
    uint64_t taken = std::min(batch, count - first);
    gatherRecords(stage, records + first * field.strideBytes, taken,
                  field.strideBytes, recordBytes);
    writer.append({stage, taken * recordBytes});
  }
  return writer.finish();
}

} // namespace ds
