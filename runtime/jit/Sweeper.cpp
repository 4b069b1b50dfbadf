// A record loop is called on one tile at a time, and appends what it keeps to
// a stage that stays in the cache. From there each byte is checksummed and
// streamed to its column, so memory is read once and written once.
#include "runtime/jit/Sweeper.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ds {
namespace {

/// This many records fill whole cache lines, whatever their size.
constexpr uint64_t lineRecords = columnAlignment;
/// Fewer would not repay the calls that a flush makes.
constexpr uint64_t flushRecords = 2 * lineRecords;
/// A tile's input and output should both fit in the first-level cache.
constexpr uint64_t tileBytes = 8 << 10;

class Stage {
public:
  /// `fields` follows the sweep as it moves through the block.
  Stage(const Sink &sink, SinkOutput &output, uint64_t capacity,
        const Layout &layout, std::span<const std::byte *const> fields)
      : output(output) {
    uint64_t totalBytes = 0;
    for (size_t i = 0; i < sink.columns.size(); ++i) {
      uint64_t recordBytes = sink.columns[i].recordBytes();
      auto source =
          std::ranges::find(layout, sink.columns[i], &StridedField::field);
      columns.push_back(
          {ColumnWriter(output.columns[i]), totalBytes, recordBytes,
           source == layout.end() ? nullptr
                                  : &fields[source - layout.begin()]});
      totalBytes += alignUp(capacity * recordBytes, columnAlignment);
    }
    memory = Buffer(totalBytes);
  }

  bool isAllocated() const { return memory.data(); }

  void listColumns(std::vector<std::byte *> &table) const {
    for (const Column &column : columns)
      table.push_back(memory.data() + column.offset);
  }

  /// Writes out whole lines, and moves the rest to the front.
  void drain(abi::ServiceState &state) {
    if (uint64_t(state.kept) >= flushRecords)
      flush(state, state.kept / lineRecords * lineRecords);
  }

  void reportProgress() const {
    for (size_t i = 0; output.progress && i < columns.size(); ++i)
      output.progress(output.columns[i], output.kept * columns[i].recordBytes);
  }

  void finish(abi::ServiceState &state) {
    flush(state, state.kept);
    for (Column &column : columns)
      output.checksums.push_back(column.writer.finish());
  }

private:
  struct Column {
    ColumnWriter writer;
    uint64_t offset;
    uint64_t recordBytes;
    const std::byte *const *source; ///< The field that it copies, if any.
  };

  void flush(abi::ServiceState &state, uint64_t count) {
    state.kept -= int64_t(count);
    output.kept += count;
    for (Column &column : columns) {
      std::byte *staged = memory.data() + column.offset;
      uint64_t sizeBytes = count * column.recordBytes;
      // Memory would idle meanwhile, so the next tile is fetched.
      column.writer.append(
          {staged, sizeBytes},
          column.source ? *column.source + abi::prefetchAheadBytes : nullptr);
      if (state.kept > 0)
        std::memmove(staged, staged + sizeBytes,
                     state.kept * column.recordBytes);
    }
  }

  SinkOutput &output;
  std::vector<Column> columns;
  Buffer memory;
};

/// A power of two, so that tiles end where the sums are folded.
uint64_t chooseTileRecords(const Layout &layout) {
  uint64_t recordBytes = 1;
  for (const StridedField &field : layout)
    recordBytes += field.field.recordBytes();
  return std::clamp<uint64_t>(
      std::bit_floor(tileBytes / recordBytes),
      recordBytes > tileBytes ? abi::lanes : lineRecords, abi::tileRecords);
}

/// Copies the last few records to where a whole group can be read.
std::vector<Bytes> padLastGroup(const Layout &layout, uint64_t count,
                                std::span<const std::byte *> fields) {
  std::vector<Bytes> copies;
  for (size_t i = 0; i < layout.size(); ++i) {
    uint64_t stride = layout[i].strideBytes;
    if (stride > abi::paddedStrideBytes)
      continue;
    Bytes &copy = copies.emplace_back(abi::lanes * stride);
    for (uint64_t record = 0; record < count; ++record)
      std::memcpy(&copy[record * stride], fields[i] + record * stride,
                  layout[i].field.recordBytes());
    fields[i] = copy.data();
  }
  return copies;
}

void failAll(Invocation &invocation, const Sweep &sweep) {
  for (const Sink &sink : sweep.sinks)
    invocation.fail(sink.service, {"out of memory for the kernel's stage"});
}

void runTiled(Invocation &invocation, const Sweep &sweep, Feed &feed,
              uint64_t count, std::span<SinkOutput> outputs) {
  uint64_t tileRecords = chooseTileRecords(sweep.layout);
  if (!feed.reserve(tileRecords))
    return failAll(invocation, sweep);
  std::vector<const std::byte *> fields(sweep.layout.size());
  std::vector<Stage> stages;
  std::vector<std::byte *> columns;
  for (size_t i = 0; i < outputs.size(); ++i) {
    stages.emplace_back(sweep.sinks[i], outputs[i],
                        std::min(count, flushRecords + tileRecords),
                        sweep.layout, fields);
    if (!stages[i].isAllocated())
      return failAll(invocation, sweep);
    stages[i].listColumns(columns);
  }

  abi::Function loop = invocation.code.function(sweep.symbol);
  abi::Frame &frame = invocation.frame;
  frame.fields = fields.data();
  frame.columns = columns.data();
  std::vector<Bytes> padding;
  bool isWanted = true;
  for (uint64_t first = 0; first < count && isWanted;) {
    uint64_t taken = std::min(tileRecords, count - first);
    if (taken >= abi::lanes)
      taken -= taken % abi::lanes;
    feed.next(taken, fields);
    if (taken < abi::lanes)
      padding = padLastGroup(sweep.layout, taken, fields);
    frame.first = int64_t(first);
    frame.count = int64_t(taken);
    loop(&frame);

    first += taken;
    for (size_t i = 0; i < fields.size(); ++i)
      fields[i] += taken * sweep.layout[i].strideBytes;
    isWanted = false;
    for (size_t i = 0; i < stages.size(); ++i) {
      uint32_t service = sweep.sinks[i].service;
      stages[i].drain(invocation.states[service]);
      if (first % abi::foldRecords == 0) {
        invocation.foldFeatures(service);
        stages[i].reportProgress();
      }
      isWanted |= !invocation.hasFaulted(service);
    }
  }
  for (size_t i = 0; i < stages.size(); ++i)
    stages[i].finish(invocation.states[sweep.sinks[i].service]);
}

void runWhole(Invocation &invocation, const Sweep &sweep, Feed &feed,
              uint64_t count, SinkOutput &output) {
  if (!feed.reserve(count))
    return failAll(invocation, sweep);
  std::vector<const std::byte *> fields(sweep.layout.size());
  feed.next(count, fields);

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

void runSweep(Invocation &invocation, const Sweep &sweep, Feed &feed,
              uint64_t count, std::span<SinkOutput> outputs) {
  if (sweep.isTiled)
    runTiled(invocation, sweep, feed, count, outputs);
  else
    runWhole(invocation, sweep, feed, count, outputs[0]);
}

} // namespace ds
