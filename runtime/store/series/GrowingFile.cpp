#include "runtime/store/series/GrowingFile.h"

#include "runtime/model/Paths.h"
#include "runtime/model/Scalars.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Persist.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <ranges>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

using hdf5::Handle;

/// Empty if the file does not have them all.
Bytes readSpan(int file, uint64_t offset, uint64_t sizeBytes) {
  Bytes bytes(sizeBytes);
  if (uninterrupted([&] {
        return pread(file, bytes.data(), sizeBytes, off_t(offset));
      }) != std::ssize(bytes))
    bytes.clear();
  return bytes;
}

/// Where a dataset's dimensions are in the file, with their limits after them.
/// This follows "Version 1 Data Object Header Prefix" in the HDF5 File Format
/// Specification. Such headers have no checksum, so a length can change alone.
std::optional<uint64_t> findDimensions(int file, uint64_t header) {
  constexpr uint16_t dataspace = 0x01, continuation = 0x10;
  constexpr uint64_t prefixBytes = 16, messageHeadBytes = 8, leastBytes = 16;
  constexpr size_t maxPieces = 1024, maxPieceBytes = 1 << 24;
  Bytes prefix = readSpan(file, header, prefixBytes);
  if (prefix.empty() || prefix[0] != std::byte{1})
    return std::nullopt;
  std::vector<std::pair<uint64_t, uint64_t>> pieces = {
      {header + prefixBytes, load<uint32_t>(prefix.data(), 2)}};
  for (size_t i = 0; i < std::min(pieces.size(), maxPieces); ++i) {
    auto [offset, sizeBytes] = pieces[i];
    Bytes piece = readSpan(file, offset, std::min(sizeBytes, maxPieceBytes));
    for (uint64_t at = 0; at + messageHeadBytes + leastBytes <= piece.size();
         at += messageHeadBytes + load<uint16_t>(&piece[at], 1)) {
      auto type = load<uint16_t>(&piece[at], 0);
      const std::byte *body = &piece[at + messageHeadBytes];
      if (type == continuation)
        pieces.emplace_back(load<uint64_t>(body, 0), load<uint64_t>(body, 1));
      // Version 1, and with limits.
      if (type == dataspace && body[0] == std::byte{1} &&
          body[2] == std::byte{1})
        return offset + at + messageHeadBytes + sizeof(uint64_t);
    }
  }
  return std::nullopt;
}

Handle makeColumn(hid_t file, const Item &column, uint64_t capacity) {
  std::vector<uint64_t> shape = datasetShapeOf(column);
  shape.insert(shape.begin(), capacity);
  Handle properties = hdf5::timeless(H5P_DATASET_CREATE);
  H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER);
  hdf5::makeParents(file, column.path);
  return Handle(H5Dcreate2(file, column.path.c_str(), datasetTypeOf(column),
                           hdf5::spaceFor(shape), H5P_DEFAULT, properties,
                           H5P_DEFAULT));
}

/// For other programs: what the newest form has stored once, where a step file
/// would have it.
void showConstants(hid_t file, const SeriesLayout &layout) {
  for (bool asAttributes : {false, true})
    for (auto [item, column] : layout.forms.back()) {
      bool isShown = item.role == Item::Role::Param || item.isAttribute ||
                     isWithin(item.path, "ds/service") ||
                     isWithin(item.path, "ds/operators");
      if (column || !isShown || item.isAttribute != asAttributes ||
          isWithin(item.path, "ds/grids") ||
          (!asAttributes && hdf5::exists(file, "/" + item.path)))
        continue;
      if (item.type == ScalarType::Char && leafOf(item.path) == "dimensions")
        item.value = Attribute::ofText(
                         "", "step " + std::string(item.asAttribute().text()))
                         .value;
      writeItem(file, item);
    }
}

void fillSeriesFile(hid_t file, const SeriesLayout &layout, uint64_t capacity) {
  std::vector<Handle> datasets(layout.columns.size());
  for (size_t i = SeriesLayout::Step + 1; i < datasets.size(); ++i)
    datasets[i] = makeColumn(file, layout.columns[i], capacity);
  showConstants(file, layout);
  // Its header comes last, so no dataset is ever shorter than `step`.
  datasets[SeriesLayout::Step] =
      makeColumn(file, layout.columns[SeriesLayout::Step], capacity);
  Bytes encoded = encode(layout);
  hdf5::writeDataset(file, seriesLayoutPath, H5T_STD_U8LE, {encoded.size()},
                     encoded.data());
  if (Handle stored(H5Dopen2(file, seriesLayoutPath, H5P_DEFAULT));
      hdf5::listAttributes(stored).empty())
    hdf5::seal(stored);
  // A first value gives each its room, behind all the headers.
  for (size_t i = 0; i < datasets.size(); ++i) {
    const Item &column = layout.columns[i];
    Handle type = datasetTypeOf(column);
    Patch first(datasetShapeOf(column).size() + 1, {0, 1});
    if (column.sizeBytes() > 0)
      H5Dwrite(datasets[i], type, hdf5::spaceFor(first),
               hdf5::select(datasets[i], first), H5P_DEFAULT,
               Bytes(H5Tget_size(type)).data());
  }
}

} // namespace

Expected<GrowingFile> GrowingFile::create(const Path &path,
                                          const SeriesLayout &layout,
                                          uint64_t capacity) {
  hdf5::beginWork();
  Handle access = hdf5::fileAccess();
  H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V18);
  if (Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC,
                            hdf5::timeless(H5P_FILE_CREATE), access));
      file.valid())
    fillSeriesFile(file, layout, capacity);
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return Error{"cannot write " + quote(path.native()) + ": " + *failure};
  Expected<GrowingFile> made = open(path);
  if (!made)
    return made;
  if (made->columns.empty())
    return Error{"this HDF5 library does not lay out " + quote(path.native()) +
                 " as a series needs"};
  made->rowCount = 0;
  made->last = -1;
  return made;
}

Expected<GrowingFile> GrowingFile::open(const Path &path) {
  Expected<SeriesReader> reader = SeriesReader::open(path);
  return reader ? locate(path, *reader) : reader.error();
}

Expected<GrowingFile> GrowingFile::locate(const Path &path,
                                          const SeriesReader &reader) {
  GrowingFile opened;
  opened.path = path;
  opened.file = FileDescriptor(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!opened.file)
    return systemError("write", path);
  opened.described = reader.layout();
  opened.rowCount = opened.capacity = reader.rows();
  opened.last = reader.stepAt(reader.rows() - 1);
  std::vector<Column> found;
  uint64_t capacity = UINT64_MAX;
  for (const Item &column : reader.layout().columns) {
    hid_t dataset = reader.dataset(found.size());
    hobj_ref_t header = 0;
    H5Rcreate(&header, reader.handle(), column.path.c_str(), H5R_OBJECT, -1);
    std::optional<uint64_t> dimensions =
        findDimensions(opened.file.get(), header);
    uint64_t cells = H5Dget_offset(dataset);
    if (!dimensions || (column.sizeBytes() > 0 && cells == HADDR_UNDEF))
      return opened;
    uint64_t rank = datasetShapeOf(column).size() + 1;
    found.push_back(
        {cells, *dimensions, *dimensions + rank * sizeof(uint64_t)});
    if (column.sizeBytes() > 0)
      capacity = std::min<uint64_t>(capacity, H5Dget_storage_size(dataset) /
                                                  column.sizeBytes());
  }
  opened.columns = std::move(found);
  opened.capacity = std::max(capacity, opened.rowCount);
  return opened;
}

bool GrowingFile::isCurrent() const {
  struct stat named{}, held{};
  if (columns.empty() || stat(path.c_str(), &named) != 0 ||
      fstat(file.get(), &held) != 0 || named.st_ino != held.st_ino)
    return false;
  return readSpan(file.get(), columns[SeriesLayout::Step].lengthOffset,
                  sizeof(rowCount)) == copyBytes(&rowCount, sizeof(rowCount));
}

/// With one write, so that the datasets grow together.
Status GrowingFile::setLengths(uint64_t length) const {
  uint64_t first = std::ranges::min(columns, {}, &Column::lengthOffset)
                       .lengthOffset,
           end =
               std::ranges::max(columns, {}, &Column::limitOffset).limitOffset +
               sizeof(length);
  Bytes headers = readSpan(file.get(), first, end - first);
  if (headers.empty())
    return systemError("read", path);
  for (const Column &column : columns)
    for (uint64_t offset : {column.lengthOffset, column.limitOffset})
      std::memcpy(&headers[offset - first], &length, sizeof(length));
  return writeAt(file.get(), first, headers, path);
}

Status GrowingFile::append(std::span<const Bytes> added, bool sync) {
  auto settle = [&] {
    return !sync || fdatasync(file.get()) == 0 ? Status()
                                               : systemError("write", path);
  };
  Status done;
  for (uint64_t i = 0, start = 0; done && i < columns.size(); ++i) {
    uint64_t cellBytes = described.columns[i].sizeBytes();
    Bytes cells;
    for (const Bytes &row : added)
      cells.insert(cells.end(), row.data() + start,
                   row.data() + start + cellBytes);
    start += cellBytes;
    if (!cells.empty())
      done = writeAt(file.get(), columns[i].cellsOffset + rowCount * cellBytes,
                     cells, path);
  }
  if (done)
    done = settle();
  if (done)
    done = setLengths(rowCount + added.size());
  if (done)
    done = settle();
  if (done && !added.empty()) {
    rowCount += added.size();
    last = SeriesLayout::stepOf(added.back());
  }
  return done;
}

Status GrowingFile::rename(const Path &to) {
  if (fsync(file.get()) != 0 ||
      persist([&] { return ::rename(path.c_str(), to.c_str()); }) != 0)
    return systemError("write", to);
  path = to;
  return syncPath(to.parent_path());
}

} // namespace ds
