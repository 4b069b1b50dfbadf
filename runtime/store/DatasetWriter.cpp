#include "runtime/store/DatasetWriter.h"

#include "runtime/format/Files.h"
#include "runtime/store/Compression.h"
#include "runtime/store/Tiling.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <future>
#include <sched.h>

namespace ds {
namespace {

using hdf5::Handle;

/// What fits HDF5's default chunk cache.
constexpr uint64_t tileBytes = 1 << 20;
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

class DatasetWriter {
public:
  DatasetWriter(const AssembledField &whole, Compression wanted,
                bool isInPlace = false)
      : whole(whole), cellBytes(whole.field.recordBytes()),
        hasHoles(!isInPlace && whole.hasHoles()),
        compression(whole.patches.empty() || cellBytes > maxChunkedElementBytes
                        ? Compression::None
                        : wanted),
        tiling(isChunked() && whole.shape.size() > 1
                   ? Tiling::inCubes(whole.shape, tileBytes / cellBytes)
                   : Tiling::inRuns(whole.shape, tileBytes / cellBytes)) {
    for (size_t i = 0; i < whole.patches.size(); ++i)
      tiling.forEachTileOf(whole.patches[i].patch, [&](uint64_t tile) {
        meetings.emplace_back(tile, i);
      });
    std::ranges::sort(meetings);
    for (const auto &[part, column] : whole.shares)
      sweepers.emplace_back(part->isMapped ? ByteSpan(part->columns[column],
                                                      part->columnBytes(column))
                                           : ByteSpan());
  }

  Status write(hid_t parent) {
    type = hdf5::typeFor(whole.field.type);
    dataset = Handle(H5Dcreate2(parent, whole.field.name.c_str(), type,
                                hdf5::spaceFor(whole.datasetShape()),
                                H5P_DEFAULT, properties(), H5P_DEFAULT));
    return compression == Compression::None ? writePlain(listTiles())
                                            : writeCompressed(listTiles());
  }

  Status writeInPlace(const RunWriter &write) {
    Bytes buffer;
    for (Meetings tile : listTiles()) {
      ByteSpan cells = gather(tile, buffer);
      uint64_t first = tiling.firstElement(tiling.tile(tile[0].first));
      for (auto [begin, end] : ownedRuns(tile))
        if (Status written = write(
                (first + begin) * cellBytes,
                cells.subspan(begin * cellBytes, (end - begin) * cellBytes));
            !written)
          return written;
      noteStored(tile);
    }
    return {};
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

  /// Chunks that no rank touches take no room.
  bool isChunked() const {
    return hasHoles || compression != Compression::None;
  }

  Handle properties() const {
    Handle made = hdf5::timeless(H5P_DATASET_CREATE);
    if (hasHoles)
      H5Pset_fill_value(made, type, holeValue(whole.field.type).data());
    else
      H5Pset_fill_time(made, H5D_FILL_TIME_NEVER);
    if (!isChunked())
      return made;
    std::vector<hsize_t> chunk(tiling.tileShape().begin(),
                               tiling.tileShape().end());
    if (whole.field.components != 1)
      chunk.push_back(whole.field.components);
    H5Pset_chunk(made, static_cast<int>(chunk.size()), chunk.data());
    hdf5::setFilters(made, compression);
    return made;
  }

  /// A tile's cells, where they are if one patch has them in a run. A chunk has
  /// its full shape even at the array's edge.
  ByteSpan gather(Meetings tile, Bytes &buffer) const {
    Patch box = tiling.tile(tile[0].first);
    for (size_t d = 0; isChunked() && d < box.size(); ++d)
      box[d].count = tiling.tileShape()[d];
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
    if (isChunked() && coveredCells < ownedCells(box)) {
      Bytes hole = holeValue(whole.field.type);
      for (size_t at = 0; at < sizeBytes; at += hole.size())
        std::memcpy(&buffer[at], hole.data(), hole.size());
    }
    for (size_t i = 0; i < tile.size(); ++i)
      copyBox(shared[i], cellBytes, whole.patches[tile[i].second].patch,
              whole.memoryOf(tile[i].second), box, buffer.data());
    return buffer;
  }

  Status store(Meetings tile, ByteSpan bytes) {
    Patch box = tiling.tile(tile[0].first);
    if (whole.field.components != 1)
      box.push_back({0, whole.field.components});
    std::vector<hsize_t> position;
    for (const Axis &axis : box)
      position.push_back(axis.offset);
    herr_t outcome =
        isChunked()
            ? H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, position.data(),
                             bytes.size(), bytes.data())
            : H5Dwrite(dataset, type, hdf5::spaceFor(box),
                       hdf5::select(dataset, box), H5P_DEFAULT, bytes.data());
    noteStored(tile);
    return outcome < 0 ? Error{hdf5::takeFailure().value_or("")} : Status();
  }

  Status writePlain(std::span<const Meetings> tiles) {
    Bytes buffer;
    for (Meetings tile : tiles)
      if (Status stored = store(tile, gather(tile, buffer)); !stored)
        return stored;
    return {};
  }

  /// HDF5 would run its filters on one thread, so chunks are compressed here
  /// and written as they are.
  Status writeCompressed(std::span<const Meetings> tiles) {
    size_t threads = usableCores();
    std::deque<std::future<Expected<Bytes>>> underWay;
    auto next = tiles.begin();
    for (Meetings tile : tiles) {
      for (; next != tiles.end() && underWay.size() < threads; ++next)
        underWay.push_back(std::async([this, own = *next] {
          Bytes buffer;
          return hdf5::compressChunk(gather(own, buffer),
                                     sizeOf(whole.field.type), compression);
        }));
      Expected<Bytes> packed = underWay.front().get();
      underWay.pop_front();
      if (Status stored = packed ? store(tile, *packed) : packed.error();
          !stored)
        return stored;
    }
    return {};
  }

  const AssembledField &whole;
  const uint64_t cellBytes;
  const bool hasHoles;
  const Compression compression;
  const Tiling tiling;
  std::vector<Meeting> meetings;
  std::deque<PageSweeper> sweepers;
  uint64_t tilesStored = 0;
  Handle type, dataset;
};

} // namespace

Bytes holeValue(ScalarType type) {
  auto bytesOf = [](auto value) { return copyBytes(&value, sizeof(value)); };
  if (!isFloat(type))
    return Bytes(sizeOf(type));
  if (type == ScalarType::F16)
    return bytesOf(uint16_t{0x7e00});
  return type == ScalarType::F32 ? bytesOf(NAN) : bytesOf(double{NAN});
}

Status writeFieldInPlace(const AssembledField &field, const RunWriter &write) {
  return DatasetWriter(field, Compression::None, /*isInPlace=*/true)
      .writeInPlace(write);
}

Status writeFieldDataset(hid_t parent, const AssembledField &field,
                         Compression compression) {
  return DatasetWriter(field, compression).write(parent);
}

} // namespace ds
