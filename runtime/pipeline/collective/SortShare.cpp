#include "runtime/pipeline/collective/ParallelSort.h"
#include "runtime/pipeline/collective/Rows.h"

namespace ds {
namespace {

class RunMaker {
public:
  RunMaker(const Task &task, RecordReader &reader, const RowCodec &codec,
           const SortOptions &options)
      : reader(reader), codec(codec), options(options),
        rowBytes(codec.rowBytes()), share(shareOf(task.comm, reader.all())),
        limit(std::min(options.limit.value_or(UINT64_MAX), share.size())),
        affordable(std::max<uint64_t>(
            task.memoryBytes / 3 * 2 / (rowBytes + 2 * sizeof(RowHandle)), 4)),
        tileLength(std::min(reader.tileLength(), affordable / 4)),
        // Short runs soon give a bound that few rows pass.
        capacity(
            std::min({affordable, share.size(), 2 * (limit + tileLength)})),
        sorted(makeBuffer(task, mostKept() * rowBytes)) {
    if (options.limit)
      bound = codec.firstNanRow();
  }

  Expected<SortedRuns> make() {
    Expected<Mapping> workspace =
        mapWorkspace(capacity * (rowBytes + 2 * sizeof(RowHandle)));
    if (!workspace)
      return workspace.error();
    rows = workspace->get();
    for (Stretch rest = share; rest.size() > 0 && limit > 0;) {
      Stretch tile = rest.take(tileLength);
      if (held + tile.size() > capacity)
        endRun();
      add(tile);
    }
    endRun();

    Status read = reader.outcome();
    Expected<Sealed> sealed = read ? sorted.seal() : read.error();
    if (!sealed)
      return sealed.error();
    return SortedRuns(*sealed, runEnds);
  }

private:
  uint64_t mostKept() const {
    if (capacity == share.size())
      return limit;
    uint64_t runs = share.size() / (capacity - tileLength) + 1;
    return std::min(share.size(), runs * std::min(limit, capacity));
  }

  void add(Stretch tile) {
    std::byte *added = rows + held * rowBytes;
    codec.encode(reader, tile, added);
    if (options.label)
      options.label(tile, added);
    if (bound.empty()) {
      held += tile.size();
      return;
    }
    for (uint64_t i = 0; i < tile.size(); ++i)
      if (precedes(added + i * rowBytes, bound.data(), rowBytes))
        std::memmove(rows + held++ * rowBytes, added + i * rowBytes, rowBytes);
  }

  void endRun() {
    auto *handles = reinterpret_cast<RowHandle *>(rows + capacity * rowBytes);
    std::span<const RowHandle> order =
        sortRows({rows, held * rowBytes}, rowBytes, handles);
    if (options.limit && limit > 0 && held >= limit)
      bound = copyBytes(order[limit - 1].row, rowBytes);
    Bytes gathered;
    for (Stretch rest{0, std::min(held, limit)}; rest.size() > 0;) {
      Stretch tile = rest.take(tileLength);
      gatherRows(order.subspan(tile.first, tile.size()), rowBytes, gathered);
      sorted.append(gathered);
    }
    runEnds.push_back(sorted.sizeBytes());
    held = 0;
  }

  RecordReader &reader;
  const RowCodec &codec;
  const SortOptions &options;
  const size_t rowBytes;
  const Stretch share;
  const uint64_t limit, affordable, tileLength, capacity; ///< In rows.
  SpillBuffer sorted;
  std::vector<uint64_t> runEnds;
  Bytes bound; ///< If there is one, only the rows before it are wanted.
  std::byte *rows = nullptr;
  uint64_t held = 0;
};

} // namespace

Expected<SortedRuns> sortShare(const Task &task, RecordReader &reader,
                               const RowCodec &codec,
                               const SortOptions &options) {
  return agreed(task.comm, RunMaker(task, reader, codec, options).make());
}

} // namespace ds
