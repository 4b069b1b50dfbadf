#include "runtime/model/Marshal.h"

#include <algorithm>
#include <cstring>

namespace ds {
namespace {

/// Up to here a column is written through the cache, where its reader may
/// still find it.
constexpr uint64_t cachedBytes = 256 << 10;

constexpr size_t readAheadBytes = 4096;
constexpr size_t gatherBytes = 16 << 10;

/// A constant size turns the memcpy into a load and a store.
template <size_t Size>
void gatherFixed(std::byte *to, const std::byte *from, size_t count,
                 size_t stride, size_t sizeBytes = Size) {
  for (size_t i = 0; i < count; ++i) {
    __builtin_prefetch(from + i * stride + readAheadBytes);
    std::memcpy(to + i * sizeBytes, from + i * stride, Size ? Size : sizeBytes);
  }
}

void gatherRecords(std::byte *to, const std::byte *from, size_t count,
                   size_t stride, size_t sizeBytes) {
  switch (sizeBytes) {
  case 4:
    return gatherFixed<4>(to, from, count, stride);
  case 8:
    return gatherFixed<8>(to, from, count, stride);
  case 12:
    return gatherFixed<12>(to, from, count, stride);
  case 24:
    return gatherFixed<24>(to, from, count, stride);
  default:
    return gatherFixed<0>(to, from, count, stride, sizeBytes);
  }
}

} // namespace

ColumnWriter::ColumnWriter(std::byte *column) : column(column) {
  if (simd::available() &&
      reinterpret_cast<uintptr_t>(column) % columnAlignment == 0) {
    simd::startLineHash(std::get<simd::LineHash>(hash));
    return;
  }
  hash.emplace<RunningChecksum>();
}

void ColumnWriter::append(ByteSpan bytes, const std::byte *upcoming) {
  if (bytes.empty())
    return;
  std::byte *to = column + writtenBytes;
  size_t begun = writtenBytes % columnAlignment;
  writtenBytes += bytes.size();
  if (auto *lines = std::get_if<simd::LineHash>(&hash)) {
    bool streams = writtenBytes > cachedBytes;
    if (begun > 0) {
      size_t taken = std::min(columnAlignment - begun, bytes.size());
      std::memcpy(begunLine + begun, bytes.data(), taken);
      if (begun + taken < columnAlignment)
        return;
      simd::copyAndHash(*lines, to - begun, begunLine, 1, begunLine, streams);
      to += taken;
      bytes = bytes.subspan(taken);
    }
    simd::copyAndHash(*lines, to, bytes.data(), bytes.size() / columnAlignment,
                      upcoming ? upcoming : bytes.data(), streams);
    std::ranges::copy(bytes.last(bytes.size() % columnAlignment), begunLine);
    return;
  }
  std::get<RunningChecksum>(hash).add(bytes);
  std::memcpy(to, bytes.data(), bytes.size());
}

uint64_t ColumnWriter::finish() {
  if (const auto *lines = std::get_if<simd::LineHash>(&hash)) {
    size_t begun = writtenBytes % columnAlignment;
    std::copy_n(begunLine, begun, column + writtenBytes - begun);
    simd::fenceStreams();
    return simd::finishLineHash(*lines, column, writtenBytes);
  }
  return std::get<RunningChecksum>(hash).value();
}

uint64_t packColumn(const StridedField &field, const std::byte *records,
                    uint64_t count, std::byte *column) {
  size_t recordBytes = field.field.recordBytes();
  ColumnWriter writer(column);
  if (field.strideBytes == recordBytes) {
    uint64_t totalBytes = count * recordBytes;
    for (uint64_t at = 0; at < totalBytes; at += cachedBytes)
      writer.append({records + at, std::min(cachedBytes, totalBytes - at)},
                    records + at + readAheadBytes);
    return writer.finish();
  }

  // This many records fill whole lines, whatever their size.
  constexpr uint64_t batch = 2 * columnAlignment;
  if (batch * recordBytes > gatherBytes) {
    for (uint64_t i = 0; i < count; ++i)
      writer.append({records + i * field.strideBytes, recordBytes});
    return writer.finish();
  }
  alignas(columnAlignment) std::byte stage[gatherBytes];
  for (uint64_t first = 0; first < count; first += batch) {
    uint64_t taken = std::min(batch, count - first);
    gatherRecords(stage, records + first * field.strideBytes, taken,
                  field.strideBytes, recordBytes);
    writer.append({stage, taken * recordBytes});
  }
  return writer.finish();
}

} // namespace ds
