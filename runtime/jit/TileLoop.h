// Calls a record loop on one tile at a time. What it keeps collects in a stage
// for each service, for the caller to write out while that is in the cache.
#pragma once

#include "runtime/jit/Invocation.h"
#include "runtime/jit/TileReader.h"
#include "runtime/model/Pattern.h"

namespace ds {

struct SinkStage {
  struct Column {
    std::byte *staged = nullptr;
    uint64_t recordBytes = 0;
    std::optional<size_t> field; ///< The one that it copies, if any.
  };

  uint64_t records() const { return state.kept; }
  ByteSpan bytes(size_t column) const {
    return {columns[column].staged, records() * columns[column].recordBytes};
  }
  /// If the last tile was kept whole, the end of bytes() may be a gap. This is
  /// what belongs there, and it must be taken before the next tile.
  ByteSpan takeUnstaged(size_t column) {
    const std::byte *first = std::exchange(unstaged[column], nullptr);
    return {first, first ? state.lastKept * columns[column].recordBytes : 0};
  }

  abi::ServiceState &state;
  std::vector<Column> columns;
  const std::byte **unstaged = nullptr;
  Buffer memory;
  PatternMeter meter;
  int64_t recordsBeforeTile = 0;
};

class TileLoop {
public:
  TileLoop(Invocation &invocation, const Sweep &sweep, TileReader &tileReader,
           uint64_t records);

  /// Gives each stage room for so many records. False if there is no memory.
  bool allocate(const std::function<uint64_t(const Sink &)> &capacityOf);
  /// Runs on the feed's next records, which are numbered from `first`, up to
  /// `end` at most. Returns how many it took.
  uint64_t run(uint64_t first, uint64_t end);
  /// What to prefetch while a column is written, if anything: its field, from
  /// where the loop's own prefetching has stopped.
  const std::byte *upcoming(const SinkStage::Column &column) const;

  /// Adds the terms of the tile that has run, which must be done before the
  /// next uses the same scratch area. Null unless the loop scatters.
  const abi::Function adder;
  /// The most in a tile. A power of two, so that tiles end where the sums are
  /// folded.
  const uint64_t tileRecords;
  std::vector<SinkStage> stages;

private:
  void padLastGroup(uint64_t count);
  void call(uint64_t first, uint64_t count);

  Invocation &invocation;
  const Sweep &sweep;
  TileReader &tileReader;
  abi::Function loop;
  uint64_t aheadBytes, smallTileRecords, windowRecords;
  uint64_t surveyPeriod = 0; ///< A power of two, or else 0.
  std::vector<uint8_t> passed;
  bool wasSparse = false;
  std::vector<const std::byte *> fields, unstaged;
  std::vector<std::byte *> columns;
  std::vector<Bytes> padding;
};

} // namespace ds
