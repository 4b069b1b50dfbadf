#include "runtime/jit/device/DeviceColumns.h"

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

DeviceColumns::DeviceColumns(DeviceRun &run, std::vector<Field> own,
                             uint64_t count)
    : run(run), fields(std::move(own)), count(count),
      pieceRecords(std::min(count, recordsFitting(run.stagingBytes(), fields))),
      staged(transformed(fields, [&](const Field &field) {
        return run.allocate<std::byte>(pieceRecords * field.recordBytes());
      })) {}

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
  auto bytesOf = [&](size_t i, uint64_t first) {
    uint64_t size = fields[i].recordBytes();
    return std::span(columns[i] + first * size,
                     std::min(pieceRecords, count - first) * size);
  };
  auto begin = [&](uint64_t first) {
    for (size_t i = 0; first < count && i < fields.size(); ++i)
      run.download(
          bytesOf(i, first),
          piece(i, first, std::min(first + pieceRecords, count)).first);
  };
  for (size_t i = 0; run && i < fields.size(); ++i)
    run.device.pinned.pin({columns[i], count * fields[i].recordBytes()}, owner);
  // Each piece is checksummed while the next is on its way.
  std::vector<RunningChecksum> sums(fields.size());
  begin(0);
  for (uint64_t first = 0; first < count; first += pieceRecords) {
    run.wait();
    begin(first + pieceRecords);
    for (size_t i = 0; run && i < fields.size(); ++i)
      sums[i].add(bytesOf(i, first));
  }
  return transformed(sums, &RunningChecksum::value);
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
