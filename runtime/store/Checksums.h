// The checksums of a field in a step file. Its cells are divided into boxes,
// each of which has one writer, and each box into tiles. A tile is small enough
// that a reader of a few cells can check them.
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/StoredField.h"
#include "runtime/store/Tiling.h"
#include "runtime/support/Checksum.h"

#include <map>

namespace ds {

/// Which cells each of a field's checksums is of.
class ChecksumLayout {
public:
  ChecksumLayout(std::vector<Patch> boxes, uint64_t cellBytes);

  const std::vector<Patch> &boxes() const { return all; }
  uint64_t cellBytes() const { return bytesPerCell; }
  Tiling tilesOf(size_t box) const;
  /// The number of a box's first tile. Those of all boxes are counted together.
  uint64_t firstTile(size_t box) const { return starts[box]; }
  uint64_t tiles() const { return starts.back(); }
  /// Of records, whose boxes follow one another: the number and the records of
  /// the tile that has `record`.
  std::pair<uint64_t, Axis> tileAt(int64_t record) const;

private:
  std::vector<Patch> all;
  uint64_t bytesPerCell;
  std::vector<uint64_t> starts = {0};
};

/// Works out the checksums of some tiles of one box, from pieces of the field
/// that bring their cells in C order.
class TileSummer {
public:
  using Visitor = std::function<void(uint64_t tile, uint64_t checksum)>;

  /// Takes the tiles that have cells of `wanted`, of which there must be some.
  TileSummer(const ChecksumLayout &layout, size_t box, const Patch &wanted);

  /// All cells of those tiles.
  const Patch &cover() const { return covered; }
  /// `cells` are those of `piece`, packed.
  void add(const Patch &piece, const std::byte *cells, const Visitor &visit);
  /// Also copies those that it covers to `to`, which has the cells of `wanted`.
  void add(const Patch &piece, const std::byte *cells, const Visitor &visit,
           const Patch &wanted, std::byte *to);

private:
  void add(ByteSpan cells, const Visitor &visit, std::byte *copy = nullptr,
           bool streams = false);
  uint64_t firstTileOfLine(uint64_t number) const;

  const Patch &box;
  Tiling tiling;
  uint64_t firstTile;
  Patch covered;
  /// Tiles follow one another along this dimension, in a line. They are one
  /// cell thick in those before it, and whole in those after.
  size_t along = 0;
  uint64_t cellBytes, tileBytes, lineBytes;
  uint64_t line = 0, doneInLine = 0, tile = 0;
  /// Of a tile that began in an earlier piece.
  std::unique_ptr<RunningChecksum> begun;
};

/// Writes which boxes a field has, and returns where its checksums belong.
std::string describeChecksums(hid_t file, const StoredField &field,
                              const ChecksumLayout &layout);

/// Those that a step file has for one field. They are read as they are needed.
class StoredChecksums {
public:
  /// Absent if the file has none for it.
  static Expected<std::optional<StoredChecksums>>
  open(hid_t file, const StoredField &field);

  const ChecksumLayout &layout() const { return tiles; }
  /// The error names the field and the tile's cells.
  Status check(uint64_t tile, uint64_t checksum);

private:
  StoredChecksums(std::string name, ChecksumLayout tiles, hdf5::Handle table)
      : name(std::move(name)), tiles(std::move(tiles)),
        table(std::move(table)) {}

  std::string name;
  ChecksumLayout tiles;
  hdf5::Handle table;
  std::map<uint64_t, std::vector<uint64_t>> pages;
};

} // namespace ds
