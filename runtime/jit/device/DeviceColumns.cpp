#include "runtime/jit/device/DeviceColumns.h"

#include "runtime/model/Marshal.h"
#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {

static uint64_t recordsFitting(uint64_t sizeBytes,
                               std::span<const Field> fields) {
  uint64_t recordBytes = 0;
  for (const Field &field : fields)
    recordBytes += field.recordBytes();
  return std::max<uint64_t>(sizeBytes / std::max<uint64_t>(recordBytes, 1), 1);
}

std::vector<uint64_t>
downloadPieces(DeviceRun &run, size_t columns, uint64_t pieces,
               const std::function<std::vector<ByteSpan>(uint64_t)> &begin) {
  std::vector<RunningChecksum> sums(columns);
  std::vector<ByteSpan> arrived;
  // Each piece is checksummed while the next is on its way.
  for (uint64_t piece = 0; run && piece <= pieces; ++piece) {
    std::vector<ByteSpan> next;
    if (piece < pieces)
      next = begin(piece);
    for (size_t i = 0; i < arrived.size(); ++i)
      sums[i].add(arrived[i]);
    run.wait();
    arrived = std::move(next);
  }
  return transformed(sums, &RunningChecksum::value);
}

DeviceColumns::DeviceColumns(DeviceRun &run, std::vector<Field> own,
                             uint64_t count, bool keepsWhole)
    : run(run), fields(std::move(own)), count(count), pieceRecords(count) {
  if (keepsWhole && borrowWhole())
    return;
  pieceRecords = std::min(count, recordsFitting(run.stagingBytes(), fields));
  staged = transformed(fields, [&](const Field &field) {
    return run.allocate<std::byte>(pieceRecords * field.recordBytes());
  });
}

bool DeviceColumns::borrowWhole() {
  std::vector<uint64_t> offsets = {0};
  for (const Field &field : fields)
    offsets.push_back(offsets.back() +
                      alignUp(count * field.recordBytes(), columnAlignment));
  Expected<std::byte *> first = run.device.borrowForStep(offsets.back());
  if (!first) {
    whyNotWhole = first.error();
    return false;
  }
  for (size_t i = 0; i < fields.size(); ++i)
    staged.push_back(*first + offsets[i]);
  return true;
}

abi::device::Cells DeviceColumns::piece(size_t column, uint64_t first,
                                        uint64_t end) {
  if (std::pair wanted(first, end); std::exchange(made, wanted) != wanted)
    make(first, end);
  return {.first = reinterpret_cast<const char *>(staged[column]),
          .strideBytes = int64_t(fields[column].recordBytes())};
}

std::vector<uint64_t>
DeviceColumns::copyTo(std::span<std::byte *const> columns,
                      const std::shared_ptr<const void> &owner) {
  for (size_t i = 0; run && i < fields.size(); ++i)
    run.device.pinned.pin({columns[i], count * fields[i].recordBytes()}, owner);
  uint64_t pieces = count == 0 ? 0 : (count - 1) / pieceRecords + 1;
  return downloadPieces(run, fields.size(), pieces, [&](uint64_t number) {
    uint64_t first = number * pieceRecords,
             end = std::min(first + pieceRecords, count);
    return transformed(countTo(fields.size()), [&](size_t i) {
      uint64_t size = fields[i].recordBytes();
      std::span to(columns[i] + first * size, (end - first) * size);
      run.download(to, piece(i, first, end).first);
      return ByteSpan(to);
    });
  });
}

void DeviceColumns::handOver(const TileTaker &take) {
  for (uint64_t first = 0; first < count; first += pieceRecords) {
    uint64_t size = std::min(pieceRecords, count - first);
    std::vector<Bytes> copies;
    for (size_t i = 0; i < fields.size(); ++i) {
      piece(i, first, first + size);
      copies.push_back(run.get(staged[i], size * fields[i].recordBytes()));
    }
    std::vector<const std::byte *> tile(fields.size());
    for (uint64_t at = 0; run && at < size; at += abi::tileRecords) {
      for (size_t i = 0; i < fields.size(); ++i)
        tile[i] = &copies[i][at * fields[i].recordBytes()];
      take(tile, std::min<uint64_t>(abi::tileRecords, size - at));
    }
  }
}

} // namespace ds
