// Gives a sweep its fields, a tile at a time. A grid's cells come packed, as
// records would, whatever ghosts and patches lie between them.
#pragma once

#include "abi/Image.h"
#include "runtime/jit/Buffer.h"
#include "runtime/jit/SweptCells.h"
#include "runtime/jit/TrackLookup.h"

namespace ds {

/// Writes out the global coordinates of a grid's cells, in order.
class CoordinateWriter {
public:
  CoordinateWriter(const Domain &domain, const Cut &cut)
      : domain(domain), cut(cut) {}

  /// Only skips them if `to` is null.
  template <class Integer>
  void write(Integer *to, uint64_t count);

private:
  void enterPatch();

  const Domain &domain;
  const Cut &cut;
  size_t nextPatch = 0;
  uint64_t leftInPatch = 0;
  Cut taken;
  Shape done;
};

class TileReader {
public:
  /// Records that lie in memory as `layout` says.
  TileReader(const Layout &layout, std::span<const std::byte *const> fields);
  /// Packs a field whose stride is not that of `layout`. `cells` is null for
  /// records; it and `block` must outlive the reader. An error lacks only the
  /// rank and the step.
  static Expected<TileReader> open(const Layout &layout,
                                   std::span<const Source> sources,
                                   const BlockInput &block, SweptCells *cells,
                                   TrackLookup *lookup);

  /// Another reader of the same records; absent if they are paged in, or are
  /// looked up.
  std::optional<TileReader> fork() const;
  void skip(uint64_t count);
  /// Makes room for next() to give this many. False if there is no memory.
  bool reserve(uint64_t records);
  /// Sets `fields` to where the next `count` records are. Returns whether all
  /// are where they were put.
  bool next(uint64_t count, std::span<const std::byte *> fields);

private:
  TileReader() = default;

  struct Channel {
    uint64_t strideBytes = 0;
    const std::byte *inPlace = nullptr;
    std::vector<CellReader> cells; ///< One, or one for each component.
    std::optional<CoordinateWriter> coordinates;
    ScalarType type = ScalarType::F64;
    bool needsBuffer = false;
    Buffer buffer, component;

    void interleave(uint64_t count);
  };

  std::vector<Channel> channels;
  bool isPaged = false;
  TrackLookup *lookup = nullptr;
  size_t firstLookedUp = 0; ///< It fills the channels from here on.
};

} // namespace ds
