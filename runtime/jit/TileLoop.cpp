#include "runtime/jit/TileLoop.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ds {
namespace {

/// Nothing is prefetched while a tile is gathered, so that must be over before
/// memory runs out of requests. Tiles that are mostly skipped or kept whole
/// need only fit in the cache.
constexpr uint64_t mixedTileBytes = 4 << 10, uniformTileBytes = 16 << 10;
/// Fewer would not repay the call, unless they are large.
constexpr uint64_t leastTileRecords = 128;
/// From here on, the loop alone keeps memory busy.
constexpr size_t manyFields = 4;

/// Where fewer than one record in this many is kept, the gather waits for
/// memory, and waits for many records at once in a larger tile.
constexpr uint64_t sparseRatio = 32;

/// After a sieve, little of a tile is read, and each tile waits for memory.
constexpr uint64_t siftedTileBytes = 256 << 10;
/// Two of them should fit in the core's own cache.
constexpr uint64_t windowBytes = 96 << 10;

/// So many tiles of a block are surveyed, unless they would lie closer.
constexpr uint64_t surveyedTiles = 32, leastSurveyPeriod = 1 << 13;

uint64_t fitting(uint64_t bytes, const Layout &layout) {
  uint64_t recordBytes = 0;
  for (const StridedField &field : layout)
    recordBytes += field.field.recordBytes();
  return std::bit_floor(bytes / std::max<uint64_t>(recordBytes, 1));
}

uint64_t recordsIn(uint64_t tileBytes, const Layout &layout) {
  uint64_t least = std::clamp<uint64_t>(fitting(uniformTileBytes, layout),
                                        abi::mostLanes, leastTileRecords);
  return std::clamp<uint64_t>(fitting(tileBytes, layout), least,
                              abi::tileRecords);
}

bool siftsGroups(const Sweep &sweep) {
  return !sweep.sieve.empty() && !sweep.skipsTiles;
}

} // namespace

TileLoop::TileLoop(Invocation &invocation, const Sweep &sweep,
                   TileReader &tileReader, uint64_t records)
    : adder(invocation.code.function(sweep.symbol +
                                     std::string(abi::adderSuffix))),
      tileRecords(
          recordsIn(siftsGroups(sweep) ? siftedTileBytes : uniformTileBytes,
                    sweep.layout)),
      invocation(invocation), sweep(sweep), tileReader(tileReader),
      loop(invocation.code.function(sweep.symbol)),
      aheadBytes(prefetchAheadBytes(sweep.layout.size())),
      smallTileRecords(sweep.skipsTiles || siftsGroups(sweep) || adder
                           ? tileRecords
                           : recordsIn(mixedTileBytes, sweep.layout)),
      windowRecords(std::max(fitting(windowBytes, sweep.layout), tileRecords)),
      passed(sweep.conditions.size() * abi::tileRecords),
      fields(sweep.layout.size()) {
  if (sweep.readsBlock && !passed.empty() &&
      records >= PatternMeter::leastRecords)
    surveyPeriod =
        std::max(std::bit_floor(records / surveyedTiles), leastSurveyPeriod);
}

bool TileLoop::allocate(
    const std::function<uint64_t(const Sink &)> &capacityOf) {
  for (const Sink &sink : sweep.sinks)
    unstaged.resize(unstaged.size() + sink.columns.size());
  for (const Sink &sink : sweep.sinks) {
    // A loop may write a whole group, whatever it keeps of it.
    uint64_t capacity = capacityOf(sink) + abi::mostLanes, totalBytes = 0;
    auto roomFor = [&](const Field &column) {
      return alignUp(capacity * column.recordBytes(), columnAlignment);
    };
    for (const Field &column : sink.columns)
      totalBytes += roomFor(column);
    SinkStage &stage = stages.emplace_back(
        SinkStage{.state = invocation.states[sink.service],
                  .unstaged = unstaged.data() + columns.size(),
                  .memory = Buffer(totalBytes)});
    std::byte *next = stage.memory.data();
    if (!next)
      return false;
    for (const Field &column : sink.columns) {
      stage.columns.push_back({next, column.recordBytes()});
      auto same = std::ranges::find(sweep.layout, column, &StridedField::field);
      if (same != sweep.layout.end())
        stage.columns.back().field = same - sweep.layout.begin();
      columns.push_back(std::exchange(next, next + roomFor(column)));
    }
  }
  invocation.frame.fields = fields.data();
  invocation.frame.columns = columns.data();
  invocation.frame.unstaged = unstaged.data();
  return tileReader.reserve(tileRecords);
}

/// Copies the last few records to where a whole group can be read.
void TileLoop::padLastGroup(uint64_t count) {
  for (size_t i = 0; i < fields.size(); ++i) {
    uint64_t stride = sweep.layout[i].strideBytes;
    if (stride > abi::paddedStrideBytes)
      continue;
    Bytes &copy = padding.emplace_back(abi::mostLanes * stride);
    for (uint64_t record = 0; record < count; ++record)
      std::memcpy(&copy[record * stride], fields[i] + record * stride,
                  sweep.layout[i].field.recordBytes());
    fields[i] = copy.data();
  }
}

void TileLoop::call(uint64_t first, uint64_t count) {
  abi::Frame &frame = invocation.frame;
  frame.first = int64_t(first);
  frame.count = int64_t(count);
  bool surveys = surveyPeriod > 0 && (first & (surveyPeriod - 1)) == 0;
  frame.survey = surveys ? passed.data() : nullptr;
  loop(&frame);
  if (surveys)
    invocation.survey.addTile(sweep, passed, count);
}

uint64_t TileLoop::run(uint64_t first, uint64_t end) {
  bool isLarge = wasSparse && fields.size() >= manyFields &&
                 (first & (tileRecords - 1)) == 0;
  uint64_t taken =
      std::min(isLarge ? tileRecords : smallTileRecords, end - first);
  uint64_t group = std::max<uint64_t>(sweep.lanes, abi::lanes);
  if (taken >= group)
    taken -= taken % group;
  else if (taken > sweep.lanes)
    taken -= taken % sweep.lanes;
  bool isInPlace = tileReader.next(taken, fields);
  if (taken < group)
    padLastGroup(taken);

  invocation.frame.windowRecords =
      int64_t(isInPlace && end - first > windowRecords ? windowRecords
                                                       : smallTileRecords);
  for (SinkStage &stage : stages)
    stage.recordsBeforeTile = stage.state.kept;
  call(first, taken);
  wasSparse = true;
  for (SinkStage &stage : stages) {
    stage.state.lastKept = stage.state.kept - stage.recordsBeforeTile;
    stage.meter.add(taken, stage.state.lastKept);
    wasSparse &= stage.state.lastKept * sparseRatio < taken;
  }
  return taken;
}

const std::byte *TileLoop::upcoming(const SinkStage::Column &column) const {
  if (!column.field || fields.size() >= manyFields || !fields[*column.field])
    return nullptr;
  return fields[*column.field] + aheadBytes +
         invocation.frame.count * sweep.layout[*column.field].strideBytes;
}

} // namespace ds
