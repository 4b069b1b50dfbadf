#include "runtime/store/Checksums.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <atomic>

namespace ds {
namespace {

using hdf5::Handle;

/// Part of the format.
constexpr uint64_t maxTileBytes = 16 << 10;
constexpr uint64_t checksumsPerPage = 4096;
/// A larger copy would not stay in the cache for its reader anyway.
constexpr uint64_t maxCachedBytes = 8 << 20;

std::string tablePath(const StoredField &field) {
  return "ds/checksums/" + field.field.name;
}

std::string boxesPath(const StoredField &field) {
  return "ds/checksum_boxes/" + field.field.name;
}

/// Absent unless they lie in the field, and have as many cells as its patches.
std::optional<std::vector<Patch>> readBoxes(hid_t file,
                                            const StoredField &field) {
  Domain all{field.shape, {wholeOf(field.shape)}};
  if (std::string path = "/" + boxesPath(field); hdf5::exists(file, path)) {
    all.patches.clear();
    auto rows = hdf5::readTable<int64_t>(file, path, H5T_NATIVE_INT64);
    size_t dims = field.shape.size();
    for (size_t at = 0; at + 2 * dims <= rows.size(); at += 2 * dims) {
      Patch &box = all.patches.emplace_back();
      for (size_t d = 0; d < dims; ++d)
        box.push_back({rows[at + d], rows[at + dims + d]});
    }
  }
  if (!all.validate(UINT64_MAX) || all.ownedCells() != field.ownedCells())
    return std::nullopt;
  for (int64_t end = 0; const Patch &box : all.patches)
    if (field.kind != FieldKind::Grid &&
        box[0].offset != std::exchange(end, box[0].end()))
      return std::nullopt;
  return std::move(all.patches);
}

} // namespace

ChecksumLayout::ChecksumLayout(std::vector<Patch> boxes, uint64_t cellBytes)
    : all(std::move(boxes)), bytesPerCell(cellBytes) {
  for (size_t box = 0; box < all.size(); ++box)
    starts.push_back(starts.back() + tilesOf(box).count());
}

Tiling ChecksumLayout::tilesOf(size_t box) const {
  return Tiling::inRuns(shapeOf(all[box]), maxTileBytes / bytesPerCell);
}

std::pair<uint64_t, Axis> ChecksumLayout::tileAt(int64_t record) const {
  auto box = std::ranges::upper_bound(
      all, record, {}, [](const Patch &each) { return each[0].end(); });
  const Axis &whole = (*box)[0];
  auto length = int64_t(std::max<uint64_t>(maxTileBytes / bytesPerCell, 1));
  int64_t number = (record - whole.offset) / length,
          first = whole.offset + number * length;
  return {starts[box - all.begin()] + number,
          {first, std::min(length, whole.end() - first)}};
}

TileSummer::TileSummer(const ChecksumLayout &layout, size_t box,
                       const Patch &wanted)
    : box(layout.boxes()[box]), tiling(layout.tilesOf(box)),
      firstTile(layout.firstTile(box)), covered(*intersect(this->box, wanted)),
      cellBytes(layout.cellBytes()), tileBytes(cellBytes),
      lineBytes(cellBytes) {
  const Shape &extents = tiling.tileShape();
  for (size_t d = 0; d < covered.size(); ++d) {
    const Axis &whole = this->box[d];
    int64_t begin = covered[d].offset - whole.offset,
            end = covered[d].end() - whole.offset;
    begin -= begin % extents[d];
    end = std::min(whole.count,
                   end + (extents[d] - end % extents[d]) % extents[d]);
    covered[d] = {whole.offset + begin, end - begin};
    if (extents[d] < whole.count)
      along = d;
  }
  for (size_t d = along; d < covered.size(); ++d) {
    tileBytes *= extents[d];
    lineBytes *= covered[d].count;
  }
  tile = firstTileOfLine(0);
}

uint64_t TileSummer::firstTileOfLine(uint64_t number) const {
  uint64_t element = 0, pitch = 1;
  for (size_t d = box.size(); d-- > 0; pitch *= box[d].count) {
    uint64_t place = covered[d].offset - box[d].offset;
    if (d < along)
      place +=
          std::exchange(number, number / covered[d].count) % covered[d].count;
    element += place * pitch;
  }
  return firstTile + tiling.tileOfElement(element);
}

void TileSummer::add(const Patch &piece, const std::byte *cells,
                     const Visitor &visit) {
  std::optional<Patch> shared = intersect(covered, piece);
  if (!shared)
    return;
  uint64_t sizeBytes = ownedCells(*shared) * cellBytes;
  if (isRunIn(piece, *shared))
    return add({cells + placeIn(piece, *shared) * cellBytes, sizeBytes}, visit);
  auto packed = std::make_unique_for_overwrite<std::byte[]>(sizeBytes);
  copyBox(*shared, cellBytes, piece, cells, *shared, packed.get());
  add({packed.get(), sizeBytes}, visit);
}

void TileSummer::add(const Patch &piece, const std::byte *cells,
                     const Visitor &visit, const Patch &wanted, std::byte *to) {
  std::optional<Patch> shared = intersect(covered, piece),
                       copied = shared ? intersect(*shared, wanted) : shared;
  if (copied && copied == shared && isRunIn(piece, *copied) &&
      isRunIn(wanted, *copied))
    return add({cells + placeIn(piece, *copied) * cellBytes,
                ownedCells(*copied) * cellBytes},
               visit, to + placeIn(wanted, *copied) * cellBytes,
               ownedCells(wanted) * cellBytes > maxCachedBytes);
  add(piece, cells, visit);
  if (copied)
    copyBox(*copied, cellBytes, piece, cells, wanted, to);
}

void TileSummer::add(ByteSpan cells, const Visitor &visit, std::byte *copy,
                     bool streams) {
  while (!cells.empty()) {
    uint64_t left =
        std::min(begun ? tileBytes - doneInLine % tileBytes : tileBytes,
                 lineBytes - doneInLine);
    ByteSpan taken = cells.first(std::min(left, cells.size()));
    cells = cells.subspan(taken.size());
    if (!begun && taken.size() == left) {
      visit(tile++,
            copy ? copyWithChecksum(taken, copy, streams) : checksum(taken));
    } else {
      if (!begun)
        begun = std::make_unique<RunningChecksum>();
      begun->add(taken);
      if (copy)
        std::ranges::copy(taken, copy);
      if (taken.size() == left)
        visit(tile++, std::exchange(begun, nullptr)->value());
    }
    if (copy)
      copy += taken.size();
    doneInLine += taken.size();
    if (doneInLine == lineBytes) {
      doneInLine = 0;
      tile = firstTileOfLine(++line);
    }
  }
  if (streams)
    std::atomic_thread_fence(std::memory_order_seq_cst);
}

std::string describeChecksums(hid_t file, const StoredField &field,
                              const ChecksumLayout &layout) {
  if (layout.boxes().size() != 1 || layout.boxes()[0] != wholeOf(field.shape)) {
    Shape rows;
    for (const Patch &box : layout.boxes())
      for (auto member : {&Axis::offset, &Axis::count})
        std::ranges::transform(box, std::back_inserter(rows), member);
    hdf5::writeDataset(file, boxesPath(field), H5T_STD_I64LE,
                       {layout.boxes().size(), 2 * field.shape.size()},
                       rows.data());
  }
  return tablePath(field);
}

Expected<std::optional<StoredChecksums>>
StoredChecksums::open(hid_t file, const StoredField &field) {
  if (!hdf5::exists(file, "/" + tablePath(field)))
    return {std::nullopt};
  Handle table(H5Dopen2(file, tablePath(field).c_str(), H5P_DEFAULT));
  std::optional<std::vector<Patch>> boxes = readBoxes(file, field);
  ChecksumLayout layout(boxes ? std::move(*boxes) : std::vector<Patch>(),
                        field.field.recordBytes());
  if (!boxes ||
      hdf5::shapeOf(Handle(H5Dget_space(table))) != std::vector{layout.tiles()})
    return Error{"the checksums of " + quote(field.field.name) +
                 " do not fit its shape"};
  return {
      StoredChecksums(field.field.name, std::move(layout), std::move(table))};
}

Status StoredChecksums::check(uint64_t tile, uint64_t checksum) {
  uint64_t first = tile - tile % checksumsPerPage;
  std::vector<uint64_t> &page = pages[first];
  if (page.empty()) {
    page.resize(std::min(checksumsPerPage, tiles.tiles() - first));
    Patch range = {{int64_t(first), std::ssize(page)}};
    if (!hdf5::readBox(table, H5T_NATIVE_UINT64, range, page.data())) {
      page.clear();
      return Error{"in the checksums of " + quote(name) + ": " +
                   hdf5::takeFailure().value_or("")};
    }
  }
  if (page[tile - first] == checksum)
    return {};
  size_t box = 0;
  while (tiles.firstTile(box + 1) <= tile)
    ++box;
  Patch cells = tiles.tilesOf(box).tile(tile - tiles.firstTile(box));
  for (size_t d = 0; d < cells.size(); ++d)
    cells[d].offset += tiles.boxes()[box][d].offset;
  return Error{"the field " + quote(name) + " is not as it was written: " +
               describe(cells) + " does not match its checksum"};
}

} // namespace ds
