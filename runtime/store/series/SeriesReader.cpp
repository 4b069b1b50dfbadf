#include "runtime/store/series/SeriesReader.h"

#include "runtime/store/read/InputAttributes.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <ranges>

namespace ds {

using hdf5::Handle;

Expected<SeriesReader> SeriesReader::open(const Path &path) {
  Expected<Handle> file = hdf5::openFile(path);
  if (!file)
    return file.error();
  if (!hdf5::exists(*file, std::string("/") + seriesLayoutPath))
    return hdf5::unreadable(path, "it is not a series of ours");
  if (readNumber(Handle(H5Oopen(*file, "ds", H5P_DEFAULT)), "format") >
      stepFileFormatVersion)
    return hdf5::unreadable(path, "it needs a newer Data Services");
  Expected<SeriesLayout> layout = decode<SeriesLayout>(
      hdf5::readTable<std::byte>(*file, seriesLayoutPath, H5T_NATIVE_UINT8),
      "layout");
  if (std::optional<std::string> failure = hdf5::takeFailure();
      failure || !layout || !layout->isSound())
    return hdf5::unreadable(path, failure.value_or("its layout is malformed"));
  SeriesReader reader;
  reader.path = path;
  reader.file = std::move(*file);
  reader.described = std::move(*layout);
  // A writer may be lengthening them just now.
  reader.rowCount = UINT64_MAX;
  for (const Item &column : reader.described.columns) {
    hid_t dataset = reader.datasets.emplace_back(
        H5Dopen2(reader.file, column.path.c_str(), H5P_DEFAULT));
    std::vector<uint64_t> shape = hdf5::shapeOf(Handle(H5Dget_space(dataset)));
    if (hdf5::takeFailure() || shape.empty() ||
        !std::ranges::equal(shape | std::views::drop(1),
                            datasetShapeOf(column)))
      return hdf5::unreadable(path,
                              quote(column.path) + " is not as it was written");
    reader.rowCount = std::min(reader.rowCount, shape[0]);
  }
  return reader;
}

bool SeriesReader::readCells(size_t column, uint64_t first, uint64_t count,
                             void *to) const {
  const Item &item = described.columns[column];
  Patch box = {{int64_t(first), int64_t(count)}};
  for (uint64_t extent : datasetShapeOf(item))
    box.push_back({0, int64_t(extent)});
  return count == 0 || item.sizeBytes() == 0 ||
         hdf5::readBox(datasets[column], datasetTypeOf(item), box, to);
}

Expected<std::vector<int64_t>> SeriesReader::steps() const {
  std::vector<int64_t> all(rowCount);
  if (!readCells(SeriesLayout::Step, 0, rowCount, all.data()))
    return hdf5::unreadable(path, hdf5::takeFailure().value_or(""));
  return all;
}

int64_t SeriesReader::stepAt(uint64_t row) const {
  int64_t step = -1;
  if (row < rowCount)
    readCells(SeriesLayout::Step, row, 1, &step);
  return step;
}

uint64_t SeriesReader::rowsBefore(int64_t step) const {
  if (stepAt(rowCount - 1) < step)
    return rowCount;
  return *std::ranges::partition_point(
      std::views::iota(uint64_t{0}, rowCount),
      [&](uint64_t row) { return stepAt(row) < step; });
}

Status SeriesReader::forEachRow(const std::function<Status(Bytes)> &visit,
                                uint64_t first, uint64_t end) const {
  constexpr uint64_t batchBytes = 4 << 20;
  uint64_t batchRows = std::max<uint64_t>(batchBytes / described.rowBytes(), 1);
  Status intact;
  for (end = std::min(end, rowCount); first < end; first += batchRows) {
    std::vector<Bytes> batch(std::min(batchRows, end - first));
    for (size_t column = 0; column < datasets.size(); ++column) {
      uint64_t cellBytes = described.columns[column].sizeBytes();
      Bytes cells(cellBytes * batch.size());
      if (!readCells(column, first, batch.size(), cells.data()))
        return hdf5::unreadable(path, hdf5::takeFailure().value_or(""));
      for (const std::byte *next = cells.data(); Bytes &row : batch) {
        row.insert(row.end(), next, next + cellBytes);
        next += cellBytes;
      }
    }
    for (Bytes &row : batch) {
      if (described.isIntact(row)) {
        if (Status visited = visit(std::move(row)); !visited)
          return visited;
      } else if (intact) {
        intact = hdf5::unreadable(
            path, "step " + std::to_string(SeriesLayout::stepOf(row)) +
                      " does not match its checksum");
      }
    }
  }
  return intact;
}

} // namespace ds
