// Threads take chunks of a block in turn, and each runs the loop on its chunk
// into a stage of its own. What must happen in order then does: a chunk's sums
// are folded, and each of its columns appended, once the chunk before it has
// done the same. So every bit is as one thread would leave it.
#include "runtime/jit/KernelDriver.h"

#include "runtime/jit/TermQueue.h"
#include "runtime/jit/TileLoop.h"
#include "runtime/support/Cores.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <thread>

namespace ds {
namespace {

/// Of input. What is kept of it should stay in the core's own cache.
constexpr uint64_t chunkBytes = 512 << 10;

/// Absent if a record depends on those before it: through `index`, or through
/// the running sum of a weighted bin.
std::optional<uint64_t> chooseChunkRecords(const Image &image,
                                           const Sweep &sweep) {
  if (image.tallies > 0)
    return std::nullopt;
  bool hasSums = false;
  for (const Sink &sink : sweep.sinks) {
    for (const Feature &feature : image.services[sink.service].features) {
      if (feature.weighted && feature.kind != FeatureKind::Moments &&
          !abi::foldsBins(feature))
        return std::nullopt;
      hasSums |= feature.weighted || feature.kind != FeatureKind::Histogram;
    }
  }
  uint64_t recordBytes = 1;
  for (const StridedField &field : sweep.layout)
    recordBytes += field.field.recordBytes();
  return hasSums ? abi::foldRecords
                 : std::max<uint64_t>(std::bit_floor(chunkBytes / recordBytes),
                                      abi::tileRecords);
}

class Crew {
public:
  Crew(Invocation &leader, const Sweep &sweep, std::span<SinkOutput> outputs,
       uint64_t count, uint64_t chunkRecords)
      : leader(leader), sweep(sweep), outputs(outputs), count(count),
        chunkRecords(chunkRecords) {
    for (SinkOutput &output : outputs)
      for (std::byte *column : output.columns)
        writers.emplace_back(column);
  }

  bool addWorker(const TileReader &tileReader) {
    std::optional<TileReader> own = tileReader.fork();
    if (!own)
      return false;
    Worker &worker =
        workers.emplace_back(leader.code, sweep, std::move(*own), count);
    return worker.invocation.follow(leader) &&
           worker.loop.allocate([&](const Sink &) { return chunkRecords; });
  }

  /// False, with nothing done, if there is no memory.
  bool run() {
    if (const TileLoop &loop = workers[0].loop; loop.adder) {
      // The last few records of a block make up to two tiles more.
      terms.emplace(leader, loop.adder, workers.size() + 2,
                    chunkRecords / loop.tileRecords + 2);
      if (!terms->hasMemory())
        return false;
    }
    shareOut(workers.size(), workers.size(),
             [this](size_t i) { work(workers[i]); });
    finish();
    return true;
  }

private:
  struct Worker {
    Worker(const LinkedCode &code, const Sweep &sweep, TileReader own,
           uint64_t records)
        : invocation(code), tileReader(std::move(own)),
          loop(invocation, sweep, tileReader, records) {}

    Invocation invocation;
    TileReader tileReader;
    TileLoop loop;
    uint64_t position = 0; ///< Of its feed.
  };

  /// The chunk whose turn it is.
  using Turn = std::atomic<uint64_t>;

  struct SharedWriter {
    explicit SharedWriter(std::byte *column) : writer(column) {}

    ColumnWriter writer;
    alignas(columnAlignment) Turn turn = 0;
  };

  /// The wait is for a few chunks' work at most, which is too short to sleep.
  /// The first worker adds terms meanwhile. False if the sweep has stopped.
  bool await(const Worker &worker, const std::function<bool()> &isReady) {
    for (; !isStopped; std::this_thread::yield()) {
      if (isReady())
        return true;
      if (terms && &worker == &workers[0])
        terms->addSubmitted();
    }
    return false;
  }

  template <class Action>
  void inTurn(const Worker &worker, Turn &turn, uint64_t chunk, Action action) {
    if (!await(worker, [&] { return turn == chunk; }))
      return;
    action();
    // So that streamed stores have landed before the next thread's.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    turn = chunk + 1;
  }

  void work(Worker &worker) noexcept {
    uint64_t chunks = (count + chunkRecords - 1) / chunkRecords;
    bool addsTerms = terms && &worker == &workers[0];
    try {
      for (uint64_t chunk = nextChunk++;
           chunk < chunks &&
           await(
               worker, [&] { return !terms || terms->hasRoomFor(chunk); });
           chunk = nextChunk++) {
        stageChunk(worker, chunk);
        writeChunk(worker, chunk);
        if (terms)
          terms->submit(chunk);
        if (addsTerms)
          terms->addSubmitted();
      }
      if (addsTerms)
        await(worker, [&] { return terms->addSubmitted() == chunks; });
    } catch (const std::bad_alloc &) {
      isOutOfMemory = isStopped = true;
    }
  }

  void stageChunk(Worker &worker, uint64_t chunk) {
    uint64_t first = chunk * chunkRecords;
    uint64_t end = std::min(first + chunkRecords, count);
    worker.tileReader.skip(first - std::exchange(worker.position, end));
    while (first < end && !worker.invocation.haveAllFaulted(sweep)) {
      if (terms)
        worker.invocation.frame.scratch = terms->addTile(chunk);
      first += worker.loop.run(first, end);
      for (SinkStage &stage : worker.loop.stages)
        for (size_t i = 0; i < stage.columns.size(); ++i)
          if (ByteSpan last = stage.takeUnstaged(i); !last.empty())
            std::ranges::copy(last, stage.columns[i].staged +
                                        stage.bytes(i).size() - last.size());
    }
  }

  void writeChunk(Worker &worker, uint64_t chunk) {
    std::vector<SinkStage> &stages = worker.loop.stages;
    inTurn(worker, sumsTurn, chunk, [&] {
      bool isWanted = false;
      for (size_t s = 0; s < stages.size(); ++s) {
        leader.takeSums(worker.invocation, sweep.sinks[s].service);
        outputs[s].kept += stages[s].records();
        if (outputs[s].takeTile)
          handOver(stages[s], outputs[s].takeTile);
        isWanted |= !leader.hasFaulted(sweep.sinks[s].service);
      }
      if (!isWanted)
        isStopped = true;
    });
    auto shared = writers.begin();
    for (size_t s = 0; s < stages.size(); ++s) {
      for (size_t i = 0; i < outputs[s].columns.size(); ++i, ++shared)
        inTurn(worker, shared->turn, chunk,
               [&] { shared->writer.append(stages[s].bytes(i)); });
      stages[s].state.kept = 0;
    }
  }

  static void handOver(const SinkStage &stage, const TileTaker &take) {
    for (uint64_t first = 0; first < stage.records(); first += abi::tileRecords)
      take(transformed(stage.columns,
                       [&](const SinkStage::Column &each) -> const std::byte * {
                         return each.staged + first * each.recordBytes;
                       }),
           std::min<uint64_t>(abi::tileRecords, stage.records() - first));
  }

  void finish() {
    for (const Worker &worker : workers)
      leader.survey.add(worker.invocation.survey);
    auto shared = writers.begin();
    for (size_t s = 0; s < outputs.size(); ++s) {
      uint32_t service = sweep.sinks[s].service;
      if (isOutOfMemory)
        leader.fail(service, {"out of memory in one of the kernel's threads"});
      for (const Worker &worker : workers) {
        leader.takeBins(worker.invocation, service);
        outputs[s].meter.add(worker.loop.stages[s].meter);
      }
      for (size_t i = 0; i < outputs[s].columns.size(); ++i)
        outputs[s].checksums.push_back(shared++->writer.finish());
    }
  }

  Invocation &leader;
  const Sweep &sweep;
  std::span<SinkOutput> outputs;
  const uint64_t count, chunkRecords;
  std::deque<Worker> workers;
  std::deque<SharedWriter> writers;
  std::optional<TermQueue> terms;
  Turn nextChunk = 0, sumsTurn = 0;
  std::atomic<bool> isStopped = false, isOutOfMemory = false;
};

} // namespace

bool sweepInParallel(Invocation &invocation, const Sweep &sweep,
                     const TileReader &tileReader, uint64_t count,
                     std::span<SinkOutput> outputs, unsigned threads) {
  std::optional<uint64_t> chunkRecords =
      chooseChunkRecords(invocation.code.image(), sweep);
  if (threads < 2 || !chunkRecords || count < 2 * *chunkRecords)
    return false;
  Crew group(invocation, sweep, outputs, count, *chunkRecords);
  for (uint64_t i = 0; i < threads && i < count / *chunkRecords; ++i)
    if (!group.addWorker(tileReader))
      return false;
  return group.run();
}

} // namespace ds
