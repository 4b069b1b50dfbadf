#include "runtime/pipeline/collective/ParallelSort.h"
#include "runtime/pipeline/collective/Rows.h"
#include "runtime/support/Lists.h"

#include <numeric>

namespace ds {
namespace {

/// Finds how many of this member's sorted rows are among the communicator's
/// first so many, for several such targets at once. Each round tries the
/// weighted median of the members' medians, which rules out at least a quarter
/// of what is left.
class CutFinder {
public:
  CutFinder(const Communicator &comm, ByteSpan rows, size_t rowBytes)
      : comm(comm), rows(rows), rowBytes(rowBytes) {}

  std::vector<uint64_t> find(std::span<const uint64_t> targets) const {
    std::vector<Stretch> windows(targets.size(), {0, rows.size() / rowBytes});
    for (;;) {
      std::vector<Bytes> pivots = choosePivots(windows);
      if (std::ranges::all_of(pivots, &Bytes::empty))
        break;
      std::vector<Ties> own;
      for (size_t i = 0; i < targets.size(); ++i)
        own.push_back(locate(pivots[i], windows[i]));
      std::vector<std::vector<Ties>> all = comm.share(own);
      for (size_t i = 0; i < targets.size(); ++i)
        narrow(windows[i], targets[i], all, i);
    }
    return transformed(windows, &Stretch::first);
  }

private:
  struct Median {
    Bytes row;
    uint64_t weight = 0;
    DS_WIRE(row, weight)
  };
  /// The rows that equal a pivot.
  struct Ties {
    uint64_t first = 0, count = 0;
    DS_WIRE(first, count)
  };

  const std::byte *rowAt(uint64_t i) const { return &rows[i * rowBytes]; }

  /// Empty where every member's window is.
  std::vector<Bytes> choosePivots(std::span<const Stretch> windows) const {
    std::vector<Median> own;
    for (Stretch window : windows)
      own.push_back({window.size()
                         ? copyBytes(rowAt(window.part(0, 2).end), rowBytes)
                         : Bytes(),
                     window.size()});
    std::vector<std::vector<Median>> all = comm.share(own);
    std::vector<Bytes> pivots;
    for (size_t i = 0; i < windows.size(); ++i) {
      std::vector<Median> medians;
      uint64_t total = 0, passed = 0;
      for (std::vector<Median> &theirs : all)
        total += medians.emplace_back(std::move(theirs[i])).weight;
      std::ranges::sort(medians, {}, &Median::row);
      pivots.push_back(std::ranges::find_if(medians, [&](const Median &each) {
                         return 2 * (passed += each.weight) >= total;
                       })->row);
    }
    return pivots;
  }

  Ties locate(const Bytes &pivot, Stretch window) const {
    auto firstNot = [&](auto holds) {
      Stretch rest = window;
      while (rest.size() > 0)
        if (uint64_t middle = rest.part(0, 2).end; holds(rowAt(middle)))
          rest.first = middle + 1;
        else
          rest.end = middle;
      return rest.first;
    };
    uint64_t first = firstNot(
        [&](auto *row) { return precedes(row, pivot.data(), rowBytes); });
    uint64_t end = firstNot(
        [&](auto *row) { return !precedes(pivot.data(), row, rowBytes); });
    return {first, end - first};
  }

  void narrow(Stretch &window, uint64_t target,
              const std::vector<std::vector<Ties>> &all, size_t i) const {
    uint64_t before = 0, tied = 0, tiedEarlier = 0;
    for (size_t member = 0; member < all.size(); ++member) {
      before += all[member][i].first;
      tied += all[member][i].count;
      tiedEarlier += member < comm.ownRank() ? all[member][i].count : 0;
    }
    Ties own = all[comm.ownRank()][i];
    if (target < before)
      window.end = own.first;
    else if (target > before + tied)
      window.first = own.first + own.count;
    else // Equal rows are the same record, so any of them will do.
      window.first = window.end =
          own.first +
          std::clamp(target - before, tiedEarlier, tiedEarlier + own.count) -
          tiedEarlier;
  }

  const Communicator &comm;
  const ByteSpan rows;
  const size_t rowBytes;
};

/// Passes on the next rows of a merge, a tile at a time.
class TileMerger {
public:
  TileMerger(const SortedRuns &sorted, size_t rowBytes, uint64_t tileLength)
      : merger(sorted.each, rowBytes), sweeper(sorted.storage.sweepable()),
        tileLength(tileLength) {}

  void pass(uint64_t count, const std::function<void(ByteSpan)> &visit) {
    for (Stretch rest{0, count}; rest.size() > 0;) {
      ByteSpan rows = merger.take(rest.take(tileLength).size());
      visit(rows);
      sweeper.noteRead(rows.size());
    }
  }

private:
  RowMerger merger;
  PageSweeper sweeper;
  const uint64_t tileLength;
};

Expected<Sealed> mergeIntoOne(const Task &task, const SortedRuns &own,
                              size_t rowBytes, uint64_t tileLength) {
  if (own.each.size() == 1)
    return own.storage;
  SpillBuffer merged = makeBuffer(task, own.storage.bytes.size());
  TileMerger(own, rowBytes, tileLength)
      .pass(own.storage.bytes.size() / rowBytes,
            [&](ByteSpan rows) { merged.append(rows); });
  return merged.seal();
}

/// Leaves each member the rows of the whole order up to its element of `ends`.
Status redistribute(const Task &task, SortedRuns &own, size_t rowBytes,
                    uint64_t tileLength, std::span<const uint64_t> ends) {
  Expected<Sealed> run =
      agreed(task.comm, mergeIntoOne(task, own, rowBytes, tileLength));
  if (!run)
    return run.error();
  own = {};
  std::vector<uint64_t> cuts =
      CutFinder(task.comm, run->bytes, rowBytes).find(ends);
  Expected<Pieces> delivery = deliver(task, {*run, cuts, rowBytes});
  if (!delivery)
    return delivery.error();
  own = std::move(*delivery);
  return {};
}

/// An empty segment has one empty block, to carry the fields and attributes.
uint64_t blocksFor(uint64_t length) {
  return std::max<uint64_t>((length + blockLength - 1) / blockLength, 1);
}

} // namespace

Expected<std::vector<Segment>> shuffle(const Task &task,
                                       const RecordReader &reader,
                                       const RowCodec &codec, SortedRuns own,
                                       std::span<const uint64_t> lengths,
                                       std::span<RecordReader> passengers) {
  const Communicator &comm = task.comm;
  uint64_t total = std::reduce(lengths.begin(), lengths.end()), dealt = 0;
  std::vector<Segment> segments;
  std::vector<Block> blocks;
  std::vector<size_t> segmentOfBlock;
  std::vector<uint64_t> ends(comm.size());
  std::vector<const RecordReader *> stored = {&reader};
  for (const RecordReader &passenger : passengers)
    stored.push_back(&passenger);
  Attributes attributes = attributesFor(reader.file(), stored);
  for (uint64_t length : lengths) {
    Segment &segment = segments.emplace_back(Segment{length});
    for (uint64_t rank = 0; rank < blocksFor(length); ++rank) {
      uint64_t count = std::min(blockLength, length - rank * blockLength);
      size_t owner = (dealt + count / 2) * comm.size() / (total + 1);
      ends[owner] += count;
      dealt += count;
      segment.firstOwner = rank == 0 ? owner : segment.firstOwner;
      segment.lastOwner = owner;
      if (owner != comm.ownRank())
        continue;
      Part part;
      addRecords(part, reader, count);
      for (const RecordReader &passenger : passengers)
        addRecords(part, passenger,
                   passenger.all().part(rank, blocksFor(length)).size());
      blocks.push_back(
          makeBlock(reader.file(), attributes, rank, std::move(part)));
      segmentOfBlock.push_back(segments.size() - 1);
    }
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  if (comm.size() > 1)
    if (Status moved = redistribute(task, own, codec.rowBytes(),
                                    reader.tileLength(), ends);
        !moved)
      return moved.error();

  BlockFiller filler(task, std::move(blocks));
  TileMerger merger(own, codec.rowBytes(), reader.tileLength());
  Bytes column;
  Status copied;
  for (size_t block = 0; block < segmentOfBlock.size(); ++block) {
    uint64_t rank = filler.blocks()[block].rank,
             length = lengths[segmentOfBlock[block]];
    merger.pass(
        std::min(blockLength, length - rank * blockLength), [&](ByteSpan rows) {
          for (size_t field = 0; field < codec.fields().size(); ++field) {
            codec.decode(rows, field, column);
            filler.append(block, field, column);
          }
        });
    for (RecordReader &passenger : passengers)
      if (copied)
        copied = filler.copy(block, passenger,
                             passenger.all().part(rank, blocksFor(length)));
  }
  Expected<std::vector<Block>> filled =
      agreed(comm, copied ? filler.finish() : copied.error());
  if (!filled)
    return filled.error();
  for (size_t block = 0; block < segmentOfBlock.size(); ++block)
    segments[segmentOfBlock[block]].ownBlocks.push_back(
        std::move((*filled)[block]));
  return segments;
}

} // namespace ds
