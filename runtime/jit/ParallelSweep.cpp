// Threads take chunks of a block in turn, and each runs the loop on its chunk
// into a stage of its own. What must happen in order then does: a chunk's sums
// are folded, and each of its columns appended, once the chunk before it has
// done the same. So every bit is as one thread would leave it.
#include "runtime/jit/KernelDriver.h"

#include "runtime/jit/Cores.h"
#include "runtime/jit/TileLoop.h"
#include "runtime/support/Threads.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>

namespace ds {
namespace {

/// Of input. What is kept of it should stay in the core's own cache.
constexpr uint64_t chunkBytes = 512 << 10;

/// Absent if a record depends on those before it: through `index`, or through
/// the running sum of a weighted bin or of a reduction.
std::optional<uint64_t> chooseChunkRecords(const Image &image,
                                           const Sweep &sweep) {
  if (image.tallies > 0)
    return std::nullopt;
  bool hasSums = false;
  for (const Sink &sink : sweep.sinks) {
    if (image.services[sink.service].projection.reduction)
      return std::nullopt;
    for (const Feature &feature : image.services[sink.service].features) {
      if (feature.weighted && feature.kind != FeatureKind::Moments)
        return std::nullopt;
      hasSums |= feature.kind != FeatureKind::Histogram;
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
    Worker &worker = workers.emplace_back(leader.code, sweep, std::move(*own));
    return worker.invocation.follow(leader) &&
           worker.loop.allocate([&](const Sink &) { return chunkRecords; });
  }

  void run() {
    std::vector<std::thread> threads;
    threads.reserve(workers.size());
    cpu_set_t cores = findCores(workers.size());
    for (size_t i = 1; i < workers.size(); ++i) {
      try {
        threads.push_back(
            startQuietThread("ds-kernel", [this, i] { work(workers[i]); }));
      } catch (const std::exception &) {
        break; // Fewer threads take more chunks each.
      }
      pthread_setaffinity_np(threads.back().native_handle(), sizeof(cores),
                             &cores);
    }
    work(workers[0]);
    for (std::thread &thread : threads)
      thread.join();
    finish();
  }

private:
  struct Worker {
    Worker(const LinkedCode &code, const Sweep &sweep, TileReader own)
        : invocation(code), tileReader(std::move(own)),
          loop(invocation, sweep, tileReader) {}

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

  /// The wait is for one chunk's work at most, which is too short to sleep.
  template <class Action>
  void inTurn(Turn &turn, uint64_t chunk, Action action) {
    for (; turn != chunk; std::this_thread::yield())
      if (isStopped)
        return;
    action();
    // So that streamed stores have landed before the next thread's.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    turn = chunk + 1;
  }

  void work(Worker &worker) noexcept {
    try {
      for (uint64_t chunk = nextChunk++;
           chunk * chunkRecords < count && !isStopped; chunk = nextChunk++) {
        stageChunk(worker, chunk * chunkRecords);
        writeChunk(worker, chunk);
      }
    } catch (const std::bad_alloc &) {
      isOutOfMemory = isStopped = true;
    }
  }

  void stageChunk(Worker &worker, uint64_t first) const {
    uint64_t end = std::min(first + chunkRecords, count);
    worker.tileReader.skip(first - std::exchange(worker.position, end));
    while (first < end && !worker.invocation.haveAllFaulted(sweep)) {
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
    inTurn(sumsTurn, chunk, [&] {
      bool isWanted = false;
      for (size_t s = 0; s < stages.size(); ++s) {
        leader.takeSums(worker.invocation, sweep.sinks[s].service);
        outputs[s].kept += stages[s].records();
        isWanted |= !leader.hasFaulted(sweep.sinks[s].service);
      }
      if (!isWanted)
        isStopped = true;
    });
    auto shared = writers.begin();
    for (SinkStage &stage : stages) {
      for (size_t i = 0; i < stage.columns.size(); ++i, ++shared)
        inTurn(shared->turn, chunk,
               [&] { shared->writer.append(stage.bytes(i)); });
      stage.state.kept = 0;
    }
  }

  void finish() {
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
  group.run();
  return true;
}

} // namespace ds
