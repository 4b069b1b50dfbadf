#include "runtime/store/write/DatasetWriter.h"

#include "runtime/store/Compression.h"
#include "runtime/store/Holes.h"
#include "runtime/store/LossyFilter.h"
#include "runtime/support/Files.h"

#include <algorithm>
#include <deque>
#include <future>
#include <sched.h>

namespace ds {
namespace {

using hdf5::Handle;

/// What fits HDF5's default chunk cache.
constexpr uint64_t tileBytes = 1 << 20;
/// SZ3 predicts from far away, and loses much in a smaller chunk.
constexpr uint64_t lossyTileBytes = 16 << 20;
/// HDF5 has no chunk of 4 GiB.
constexpr uint64_t maxChunkedElementBytes = 1 << 30;
constexpr uint64_t tilesPerSweep = 16;
constexpr int maxThreads = 16;

size_t usableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0
             ? std::min(CPU_COUNT(&cores), maxThreads)
             : 1;
}

/// How a field lies in its dataset.
struct DatasetForm {
  DatasetForm(const StoredField &field, const FieldCodec &wanted,
              bool isInPlace)
      : cellBytes(field.field.recordBytes()),
        hasHoles(!isInPlace && field.hasHoles()),
        compression(field.patches.empty() || cellBytes > maxChunkedElementBytes
                        ? Compression::None
                    : wanted.isLossy() ? Compression::Deflate
                                       : wanted.kind),
        isInCubes(isChunked() && field.shape.size() > 1),
        tiling(cut(field.shape, wanted)) {}

  Tiling cut(const Shape &shape, const FieldCodec &wanted) const {
    if (wanted.isLossy() && compression != Compression::None)
      return (wanted.kind == Compression::Sz3
                  ? Tiling::forInterpolation
                  : Tiling::inCubes)(shape, lossyTileBytes / cellBytes);
    return (isInCubes ? Tiling::inCubes
                      : Tiling::inRuns)(shape, tileBytes / cellBytes);
  }

  /// Chunks that no rank touches take no room.
  bool isChunked() const {
    return hasHoles || compression != Compression::None;
  }

  /// As few as the patches allow, but none in two cubes, so that checking a
  /// cell never takes a second chunk.
  std::vector<Patch> checksumBoxes(const StoredField &field) const {
    std::vector<Patch> joined;
    for (const RankPatch &each : field.patches)
      addJoined(joined, each.patch);
    if (joined.size() > 1 &&
        ownedCells(boxAround(joined)) == field.ownedCells())
      joined = {boxAround(joined)};
    if (!isInCubes)
      return joined;
    std::vector<Patch> boxes;
    for (const Patch &patch : joined)
      tiling.forEachTileOf(patch, [&](uint64_t tile) {
        boxes.push_back(*intersect(patch, tiling.tile(tile)));
      });
    return boxes;
  }

  const uint64_t cellBytes;
  const bool hasHoles;
  const Compression compression; ///< Of the chunks that lose nothing.
  const bool isInCubes;
  const Tiling tiling;
};

class DatasetWriter : DatasetForm {
public:
  DatasetWriter(const AssembledField &whole, const ChosenCodec &codec,
                bool isInPlace)
      : DatasetForm(whole, codec, isInPlace), whole(whole), codec(codec),
        layout(checksumBoxes(whole), cellBytes), checksums(layout.tiles()) {
    for (size_t box = 0; box < layout.boxes().size(); ++box) {
      summers.emplace_back(layout, box, layout.boxes()[box]);
      tiling.forEachTileOf(layout.boxes()[box], [&](uint64_t tile) {
        boxesOfTiles.emplace_back(tile, box);
      });
    }
    std::ranges::sort(boxesOfTiles);
    for (size_t i = 0; i < whole.patches.size(); ++i)
      tiling.forEachTileOf(whole.patches[i].patch, [&](uint64_t tile) {
        meetings.emplace_back(tile, i);
      });
    std::ranges::sort(meetings);
    for (const auto &[part, column, rank] : whole.shares)
      sweepers.emplace_back(part->isMapped ? ByteSpan(part->columns[column],
                                                      part->columnBytes(column))
                                           : ByteSpan());
  }

  Expected<Checksums> write(hid_t parent) {
    type = hdf5::typeFor(whole.datasetType());
    Expected<Handle> creation = properties();
    if (!creation)
      return Error{"it needs " + creation.error().message};
    hdf5::makeParents(parent, whole.field.name);
    dataset = Handle(H5Dcreate2(parent, whole.field.name.c_str(), type,
                                hdf5::spaceFor(whole.datasetShape()),
                                H5P_DEFAULT, *creation, H5P_DEFAULT));
    if (isLossy() && dataset.valid())
      lossy.emplace(dataset, codec, whole.field.type, codec.missing);
    writeFill(dataset, whole);
    Status written = compression == Compression::None
                         ? writePlain(listTiles())
                         : writeCompressed(listTiles());
    if (!written)
      return written.error();
    return std::move(checksums);
  }

  Expected<Checksums> writeInPlace(const RunWriter &write) {
    Bytes buffer;
    for (Meetings tile : listTiles()) {
      ByteSpan cells = prepare(tile, buffer);
      uint64_t first = tiling.firstElement(tiling.tile(tile[0].first));
      for (auto [begin, end] : ownedRuns(tile))
        if (Status written = write(
                (first + begin) * cellBytes,
                cells.subspan(begin * cellBytes, (end - begin) * cellBytes));
            !written)
          return written.error();
      noteStored(tile);
    }
    return std::move(checksums);
  }

private:
  /// A tile, and a patch that has some of it.
  using Meeting = std::pair<uint64_t, size_t>;
  using Meetings = std::span<const Meeting>;
  using Runs = std::vector<std::pair<uint64_t, uint64_t>>;

  std::vector<Meetings> listTiles() const {
    std::vector<Meetings> tiles;
    for (Meetings rest = meetings; !rest.empty();) {
      size_t length =
          std::ranges::upper_bound(rest, rest[0].first, {}, &Meeting::first) -
          rest.begin();
      tiles.push_back(rest.first(length));
      rest = rest.subspan(length);
    }
    return tiles;
  }

  static void listRuns(const Patch &tile, Patch box, Runs &runs) {
    if (isRunIn(tile, box)) {
      uint64_t begin = placeIn(tile, box);
      runs.emplace_back(begin, begin + ownedCells(box));
      return;
    }
    Axis &outer =
        *std::ranges::find_if(box, [](Axis axis) { return axis.count > 1; });
    for (Axis all = std::exchange(outer, {outer.offset, 1});
         outer.offset < all.end(); ++outer.offset)
      listRuns(tile, box, runs);
  }

  /// The cells of a tile that the patches have, from its first.
  Runs ownedRuns(Meetings tile) const {
    Patch box = tiling.tile(tile[0].first);
    Runs pieces, runs;
    for (const auto &[number, patch] : tile)
      listRuns(box, *intersect(box, whole.patches[patch].patch), pieces);
    std::ranges::sort(pieces);
    for (auto piece : pieces)
      if (!runs.empty() && runs.back().second == piece.first)
        runs.back().second = piece.second;
      else
        runs.push_back(piece);
    return runs;
  }

  void noteStored(Meetings tile) {
    for (const auto &[number, patch] : tile)
      sweepers[whole.places[patch].share].noteRead(1);
    if (++tilesStored % tilesPerSweep == 0)
      std::ranges::for_each(sweepers, &PageSweeper::sweep);
  }

  std::vector<hsize_t> chunkShape() const {
    std::vector<hsize_t> chunk(tiling.tileShape().begin(),
                               tiling.tileShape().end());
    if (whole.field.components != 1)
      chunk.push_back(whole.field.components);
    return chunk;
  }

  bool isLossy() const {
    return codec.isLossy() && compression != Compression::None &&
           hdf5::LossyFilter::takes(chunkShape());
  }

  Expected<Handle> properties() const {
    Handle made = hdf5::timeless(H5P_DATASET_CREATE);
    if (hasHoles)
      H5Pset_fill_value(made, type, holeValue(whole).data());
    else
      H5Pset_fill_time(made, H5D_FILL_TIME_NEVER);
    if (!isChunked())
      return made;
    std::vector<hsize_t> chunk = chunkShape();
    H5Pset_chunk(made, static_cast<int>(chunk.size()), chunk.data());
    if (Status added =
            isLossy() ? hdf5::LossyFilter::addTo(made, codec) : Status();
        !added)
      return added.error();
    hdf5::setFilters(made, compression);
    return made;
  }

  /// A chunk has its full shape even at the array's edge.
  Patch boxOf(Meetings tile) const {
    Patch box = tiling.tile(tile[0].first);
    for (size_t d = 0; isChunked() && d < box.size(); ++d)
      box[d].count = tiling.tileShape()[d];
    return box;
  }

  /// Tiles must come in order.
  void sum(Meetings tile, ByteSpan cells) {
    for (const auto &[number, box] : std::ranges::equal_range(
             boxesOfTiles, tile[0].first, {}, &Meeting::first))
      summers[box].add(
          boxOf(tile), cells.data(),
          [&](uint64_t place, uint64_t value) { checksums[place] = value; });
  }

  /// A tile's cells, where they are if one patch has them in a run.
  ByteSpan gather(Meetings tile, Bytes &buffer) const {
    Patch box = boxOf(tile);
    uint64_t sizeBytes = ownedCells(box) * cellBytes, coveredCells = 0;
    std::vector<Patch> shared;
    for (const auto &[number, patch] : tile) {
      shared.push_back(*intersect(box, whole.patches[patch].patch));
      coveredCells += ownedCells(shared.back());
    }
    if (const Patch &only = whole.patches[tile[0].second].patch;
        shared[0] == box && isRunIn(only, box))
      return {whole.memoryOf(tile[0].second) + placeIn(only, box) * cellBytes,
              sizeBytes};

    buffer.resize(sizeBytes);
    if (lossy && codec.hidesHoles)
      std::ranges::fill(buffer, std::byte());
    else if (isChunked() && coveredCells < ownedCells(box))
      fillWithHoles(whole, buffer);
    for (size_t i = 0; i < tile.size(); ++i)
      copyBox(shared[i], cellBytes, whole.patches[tile[i].second].patch,
              whole.memoryOf(tile[i].second), box, buffer.data());
    if (lossy)
      repeatEdges(shapeOf(tiling.tile(tile[0].first)), buffer);
    return buffer;
  }

  /// Pads a chunk with its last cells, since the value of a hole would make it
  /// lossless.
  void repeatEdges(const Shape &inside, Bytes &cells) const {
    uint64_t layerBytes = cellBytes;
    for (size_t d = inside.size(); d-- > 0;) {
      uint64_t allBytes = layerBytes * tiling.tileShape()[d];
      for (uint64_t first = 0; first < cells.size(); first += allBytes)
        for (uint64_t at = inside[d] * layerBytes; at < allBytes;
             at += layerBytes)
          std::copy_n(&cells[first + at - layerBytes], layerBytes,
                      &cells[first + at]);
      layerBytes = allBytes;
    }
  }

  /// Sums a tile's cells, and gives them as the dataset has them.
  ByteSpan prepare(Meetings tile, Bytes &buffer) {
    ByteSpan cells = gather(tile, buffer);
    sum(tile, cells);
    if (whole.widenedTo)
      return buffer = widenCells(whole, boxOf(tile), cells, *whole.widenedTo);
    return cells;
  }

  Status store(Meetings tile, ByteSpan bytes, uint32_t skippedFilters = 0) {
    Patch box = tiling.tile(tile[0].first);
    if (whole.field.components != 1)
      box.push_back({0, whole.field.components});
    std::vector<hsize_t> position;
    for (const Axis &axis : box)
      position.push_back(axis.offset);
    herr_t outcome =
        isChunked()
            ? H5Dwrite_chunk(dataset, H5P_DEFAULT, skippedFilters,
                             position.data(), bytes.size(), bytes.data())
            : H5Dwrite(dataset, type, hdf5::spaceFor(box),
                       hdf5::select(dataset, box), H5P_DEFAULT, bytes.data());
    noteStored(tile);
    return outcome < 0 ? Error{hdf5::takeFailure().value_or("")} : Status();
  }

  Status writePlain(std::span<const Meetings> tiles) {
    Bytes buffer;
    for (Meetings tile : tiles)
      if (Status stored = store(tile, prepare(tile, buffer)); !stored)
        return stored;
    return {};
  }

  struct Chunk {
    Bytes buffer;
    ByteSpan cells; ///< As they will be read.
    uint32_t skippedFilters = 0;
    std::future<Expected<Bytes>> packed;
  };

  Expected<Bytes> compress(Chunk &chunk) const {
    if (auto made = lossy ? lossy->compress(chunk.cells) : std::nullopt) {
      chunk.cells = chunk.buffer = std::move(made->values);
      chunk.skippedFilters = hdf5::LossyFilter::skipsLossless;
      return std::move(made->packed);
    }
    chunk.skippedFilters = lossy ? hdf5::LossyFilter::skipsLossy : 0;
    return hdf5::compressChunk(chunk.cells, sizeOf(whole.datasetType()),
                               compression);
  }

  /// HDF5 would run its filters on one thread, so chunks are compressed here
  /// and written as they are.
  Status writeCompressed(std::span<const Meetings> tiles) {
    size_t threads = usableCores();
    std::deque<Chunk> underWay;
    auto next = tiles.begin();
    for (Meetings tile : tiles) {
      for (; next != tiles.end() && underWay.size() < threads; ++next) {
        Chunk &chunk = underWay.emplace_back();
        chunk.cells = (lossy ? gather(*next, chunk.buffer)
                             : prepare(*next, chunk.buffer));
        chunk.packed = std::async([this, &chunk] { return compress(chunk); });
      }
      Chunk &chunk = underWay.front();
      Expected<Bytes> packed = chunk.packed.get();
      if (lossy)
        sum(tile, chunk.cells);
      if (Status stored = packed ? store(tile, *packed, chunk.skippedFilters)
                                 : packed.error();
          !stored)
        return stored;
      underWay.pop_front();
    }
    return {};
  }

  const AssembledField &whole;
  const ChosenCodec codec;
  std::optional<hdf5::LossyFilter> lossy;
  std::vector<Meeting> meetings;
  const ChecksumLayout layout;
  std::vector<Meeting> boxesOfTiles;
  std::vector<TileSummer> summers; ///< One for each box.
  Checksums checksums;
  std::deque<PageSweeper> sweepers;
  uint64_t tilesStored = 0;
  Handle type, dataset;
};

} // namespace

Expected<Checksums> writeFieldDataset(hid_t parent, const AssembledField &field,
                                      const ChosenCodec &codec) {
  return DatasetWriter(field, codec, /*isInPlace=*/false).write(parent);
}

std::vector<Patch> checksumBoxes(const StoredField &field,
                                 const ChosenCodec &codec) {
  return DatasetForm(field, codec, /*isInPlace=*/false).checksumBoxes(field);
}

Expected<Checksums> writeFieldInPlace(const AssembledField &field,
                                      const RunWriter &write) {
  return DatasetWriter(field, {}, /*isInPlace=*/true).writeInPlace(write);
}

std::vector<Patch> checksumBoxesInPlace(const StoredField &field) {
  return DatasetForm(field, {}, /*isInPlace=*/true).checksumBoxes(field);
}

Patch crop(StoredField &field) {
  std::vector<Patch> patches;
  std::ranges::transform(field.patches, std::back_inserter(patches),
                         &RankPatch::patch);
  Patch box = boxAround(patches);
  field.shape = shapeOf(box);
  for (RankPatch &each : field.patches)
    for (size_t d = 0; d < box.size(); ++d)
      each.patch[d].offset -= box[d].offset;
  return box;
}

} // namespace ds
