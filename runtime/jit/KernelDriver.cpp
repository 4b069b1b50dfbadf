// A record loop is called on one tile at a time, and appends what it keeps to
// a stage that stays in the cache. From there each byte is checksummed and
// streamed to its column, so memory is read once and written once.
#include "runtime/jit/KernelDriver.h"

#include "runtime/jit/TileLoop.h"

#include <algorithm>

namespace ds {
namespace {

/// Streaming stores are fastest in long bursts, but the stage must stay in the
/// first-level cache.
constexpr uint64_t flushBytes = 14 << 10;
constexpr uint64_t leastFlushRecords = 64, mostFlushRecords = 1024;

constexpr const char *noStage = "out of memory for the kernel's stage";

uint64_t flushRecordsOf(const Sink &sink) {
  uint64_t recordBytes = 1;
  for (const Field &column : sink.columns)
    recordBytes += column.recordBytes();
  return std::clamp(flushBytes / recordBytes, leastFlushRecords,
                    mostFlushRecords);
}

/// Empties one stage into its columns.
class Drain {
public:
  Drain(const Sink &sink, const TileLoop &loop, SinkStage &stage,
        SinkOutput &output)
      : loop(loop), stage(stage), output(output),
        flushRecords(flushRecordsOf(sink)),
        writers(output.columns.begin(), output.columns.end()) {}

  void afterTile(uint64_t seen) {
    if (output.takeTile)
      handOver();
    else if (stage.records() >= flushRecords ||
             uint64_t(stage.state.lastKept) == seen)
      flush();
  }

  void reportProgress() const {
    for (size_t i = 0; output.progress && i < writers.size(); ++i)
      output.progress(output.columns[i], writers[i].settledBytes());
  }

  void finish() {
    flush();
    for (ColumnWriter &writer : writers)
      output.checksums.push_back(writer.finish());
    output.meter = stage.meter;
  }

private:
  void handOver() {
    tile.resize(stage.columns.size());
    for (size_t i = 0; i < tile.size(); ++i) {
      ByteSpan unstaged = stage.takeUnstaged(i);
      tile[i] = unstaged.empty() ? stage.columns[i].staged : unstaged.data();
    }
    output.takeTile(tile, stage.records());
    output.kept += std::exchange(stage.state.kept, 0);
  }

  void flush() {
    for (size_t i = 0; i < writers.size(); ++i) {
      ByteSpan staged = stage.bytes(i), last = stage.takeUnstaged(i);

      const std::byte *upcoming = loop.upcoming(stage.columns[i]);
      writers[i].append(staged.first(staged.size() - last.size()), upcoming);
      writers[i].append(last, upcoming);
    }
    output.kept += std::exchange(stage.state.kept, 0);
  }

  const TileLoop &loop;
  SinkStage &stage;
  SinkOutput &output;
  uint64_t flushRecords;
  std::vector<ColumnWriter> writers;
  std::vector<const std::byte *> tile;
};

void runTiled(Invocation &invocation, const Sweep &sweep,
              TileReader &tileReader, uint64_t count,
              std::span<SinkOutput> outputs) {
  TileLoop loop(invocation, sweep, tileReader, count);
  if (!loop.allocate([&](const Sink &sink) {
        return std::min(count, flushRecordsOf(sink) + loop.tileRecords);
      }))
    return invocation.failAll(sweep, {noStage});
  std::vector<Drain> drains;
  for (size_t i = 0; i < outputs.size(); ++i)
    drains.emplace_back(sweep.sinks[i], loop, loop.stages[i], outputs[i]);

  for (uint64_t first = 0;
       first < count && !invocation.haveAllFaulted(sweep);) {
    uint64_t seen = loop.run(first, count);
    if (loop.adder)
      loop.adder(&invocation.frame);
    first += seen;
    for (size_t i = 0; i < drains.size(); ++i) {
      drains[i].afterTile(seen);
      if (first % abi::foldRecords == 0) {
        invocation.foldFeatures(sweep.sinks[i].service);
        drains[i].reportProgress();
      }
    }
    if (first % abi::foldRecords == 0 &&
        roomTakenBy(outputs) > invocation.roomBytes)
      break;
  }
  for (Drain &drain : drains)
    drain.finish();
}

void runWhole(Invocation &invocation, const Sweep &sweep,
              TileReader &tileReader, uint64_t count, SinkOutput &output) {
  if (!tileReader.reserve(count))
    return invocation.failAll(sweep, {noStage});
  std::vector<const std::byte *> fields(sweep.layout.size());
  tileReader.next(count, fields);

  // An access out of range is a fault, and goes to record 0: there must be one.
  std::vector<Bytes> standIns;
  std::vector<std::byte *> columns = output.columns;
  const Sink &sink = sweep.sinks[0];
  if (count == 0) {
    for (size_t i = 0; i < fields.size(); ++i)
      fields[i] =
          standIns.emplace_back(sweep.layout[i].field.recordBytes()).data();
    for (size_t i = 0; i < columns.size(); ++i)
      columns[i] = standIns.emplace_back(sink.columns[i].recordBytes()).data();
  }
  abi::Frame &frame = invocation.frame;
  frame.fields = fields.data();
  frame.columns = columns.data();
  frame.first = 0;
  frame.count = int64_t(count);
  invocation.code.function(sweep.symbol)(&frame);

  output.kept = std::exchange(invocation.states[sink.service].kept, 0);
  for (size_t i = 0; i < columns.size(); ++i)
    output.checksums.push_back(
        checksum({columns[i], output.kept * sink.columns[i].recordBytes()}));
}

} // namespace

uint64_t roomTakenBy(std::span<const SinkOutput> outputs,
                     std::optional<uint64_t> records) {
  uint64_t total = 0;
  for (const SinkOutput &output : outputs)
    total += records.value_or(output.kept) * output.roomPerRecord;
  return total;
}

void runSweep(Invocation &invocation, const Sweep &sweep,
              TileReader &tileReader, uint64_t count,
              std::span<SinkOutput> outputs, unsigned threads) {
  if (!sweep.isTiled)
    runWhole(invocation, sweep, tileReader, count, outputs[0]);
  else if (!sweepInParallel(invocation, sweep, tileReader, count, outputs,
                            threads))
    runTiled(invocation, sweep, tileReader, count, outputs);
}

} // namespace ds
