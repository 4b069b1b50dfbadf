#include "runtime/jit/device/DeviceSweeper.h"

#include "runtime/jit/device/CellPlacer.h"
#include "runtime/jit/device/DeviceBins.h"
#include "runtime/jit/device/DeviceColumns.h"
#include "runtime/jit/device/DeviceFeatures.h"
#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {
namespace {

namespace device = abi::device;

/// Enough blocks to fill a large GPU, each long enough to repay its start.
constexpr uint64_t wantedBlocks = 4096, leastBlockRecords = 2048;

const device::Cells *placeFields(DeviceRun &run, const Sweep &sweep,
                                 const BlockInput &block, SweptCells *cells) {
  CellPlacer placer(run);
  std::vector<device::Cells> fields(sweep.layout.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    const Source &source = sweep.sources[i];
    const Field &field = sweep.layout[i].field;
    bool isRegrouped =
        sweep.regrouping && sweep.regrouping->components != field.components;
    if (source.kind == Source::Kind::Coordinates)
      fields[i] = placer.placeCoordinates(cells->set(), cells->cut);
    else if (source.kind == Source::Kind::Field && cells)
      fields[i] = placer.placeCells(*cells->read(source), field.type);
    else if (source.kind == Source::Kind::Field)
      fields[i] = placer.placeRecords(block.read(source.field), field.type,
                                      isRegrouped ? field.components : 0);
  }
  return run.putAll(fields);
}

std::byte *const *placeArguments(DeviceRun &run,
                                 std::span<const Bytes> arguments) {
  Bytes all;
  std::vector<size_t> offsets;
  for (const Bytes &argument : arguments) {
    all.resize(offsets.emplace_back(alignUp(all.size(), sizeof(Word))));
    all.insert(all.end(), argument.begin(), argument.end());
  }
  std::byte *first = run.putAll(all);
  return run.putAll(transformed(offsets, [&](size_t offset) {
    return first ? first + offset : nullptr;
  }));
}

/// One try at all that a sweep does but write its records. Bins may turn out to
/// need more room, and then there is another.
class Attempt {
public:
  Attempt(DeviceRun &run, Invocation &invocation, const Sweep &sweep,
          const device::Cells *fields, uint64_t count)
      : run(run), scope(run), invocation(invocation), sweep(sweep),
        plan(*sweep.device), count(count),
        blockRecords(
            plan.folded.empty()
                ? std::clamp<uint64_t>(std::bit_ceil(count / wantedBlocks),
                                       leastBlockRecords, abi::foldRecords)
                : abi::foldRecords),
        blocks((count - 1) / blockRecords + 1), sinks(sweep.sinks.size()),
        features(run, invocation, plan, blocks) {
    frame = {.arguments = placeArguments(run, invocation.arguments),
             .features = features.table(),
             .step = invocation.frame.step,
             .rank = invocation.frame.rank};
    shared = {.fields = fields,
              .reports = run.allocateZeros<device::SinkReport>(sinks),
              .magnitudes =
                  run.allocateZeros<device::Magnitudes>(device::notedColumns),
              .faults = run.allocateZeros<device::Fault>(blocks * sinks),
              .sinks = int64_t(sinks),
              .blockRecords = int64_t(blockRecords),
              .limbs = run.program->bins.limbs};
    for (int64_t column = 0; bins.size() < sinks;
         column += bins.back().placed.rowWords)
      bins.emplace_back(
          run, plan.sinks[bins.size()],
          invocation.frame.tables[sweep.sinks[bins.size()].service], count,
          column);
    shared.bins = run.putAll(transformed(bins, &DeviceBins::placed));
    shared.marks = placeMarks();
    placed = run.put(shared);
  }

  /// False if it must be done again.
  bool sweepAll() {
    if (!run)
      return true;
    const abi::Frame *given = run.put(frame);
    auto pass = [&](const std::string &suffix) {
      run.launchSweep(sweep.symbol + suffix, blocks * device::blockThreads,
                      given, placed, 0, count);
    };
    for (uint32_t tally = 0; tally < plan.tallies; ++tally) {
      pass("_tally" + std::to_string(tally));
      countMarks(sinks + tally);
    }
    pass("_main");
    for (size_t i = 0; i < sinks; ++i) {
      if (hasMarks(i))
        countMarks(i);
      if (bins[i].hasSpread())
        run.launch("chooseOrigins", bins[i].rows(), placed, i);
    }
    if (std::ranges::any_of(bins, &DeviceBins::hasSpread))
      pass("_spread");
    for (size_t i = 0; i < sinks; ++i)
      run.launch("collectRows", bins[i].rows(), placed, i);
    reports = run.get(shared.reports, sinks);
    if (std::ranges::any_of(bins, &DeviceBins::rows))
      magnitudes = run.get(shared.magnitudes, device::notedColumns);
    return !run || hadRoom();
  }

  void collect(std::span<const ServiceCall> calls,
               std::span<SinkOutput> outputs) {
    if (run)
      features.collect();
    for (size_t i = 0; run && i < sinks; ++i) {
      uint32_t service = sweep.sinks[i].service;
      if (reports[i].faultEarliness != 0 && !invocation.hasFaulted(service))
        collectFault(i, invocation.states[service]);
      if (invocation.hasFaulted(service))
        continue;
      bins[i].collect(reports[i].rows, magnitudes);
      gather(i, calls[service], outputs);
    }
  }

private:
  bool hasMarks(size_t i) const {
    return i >= sinks || plan.sinks[i].keeps == DeviceSink::Keeps::Some;
  }
  int64_t groups() const {
    return int64_t(count - 1) / device::groupRecords + 1;
  }

  const device::Marks *placeMarks() {
    std::vector<device::Marks> marks(sinks + plan.tallies);
    for (size_t i = 0; run && i < marks.size(); ++i)
      if (hasMarks(i))
        marks[i] = {
            run.allocateZeros<uint64_t>(groups() * device::groupRecords / 64),
            run.allocate<int64_t>(groups()), groups(),
            i < sinks ? &shared.reports[i].kept : run.allocate<int64_t>(1)};
    return run.putAll(marks);
  }

  void countMarks(size_t i) {
    run.launch("countMarks", groups(), shared.marks + i);
    run.launch("sumCounts", device::blockThreads, shared.marks + i);
  }

  bool hadRoom() const {
    DeviceProgram::BinRoom &needs = run.program->bins;
    if (!magnitudes.empty())
      needs.limbs = DeviceProgram::BinRoom().limbs;
    for (auto [leastComplement, greatest] : magnitudes)
      if (int limbs = device::limbOf(greatest & INT32_MAX) +
                      device::limbsPerTerm -
                      device::limbOf(~leastComplement & INT32_MAX);
          leastComplement != 0 && limbs > needs.limbs)
        needs.limbs = std::bit_ceil(unsigned(limbs));
    bool lacksRows =
        std::ranges::any_of(reports, &device::SinkReport::lacksRows);
    // The limit on memory ends this.
    if (lacksRows)
      needs.hashedRows *= 4;
    return !lacksRows && needs.limbs <= shared.limbs;
  }

  void collectFault(size_t sink, abi::ServiceState &state) {
    int64_t earliness = reports[sink].faultEarliness;
    int64_t record = device::earlinessOf(std::max<int64_t>(earliness, 0));
    device::Fault fault{};
    if (uint64_t(record) < count)
      fault =
          run.get(shared.faults + record / blockRecords * sinks + sink, 1)[0];
    if (fault.earliness != earliness ||
        uint64_t(fault.site) >= invocation.code.image().sites.size())
      return run.fail({"it has reported a fault that cannot be"});
    state.faultRecord = record;
    state.faultSite = fault.site;
    state.faultValue = fault.value;
  }

  void gather(size_t sink, const ServiceCall &call,
              std::span<SinkOutput> outputs) {
    uint64_t kept = plan.sinks[sink].keeps == DeviceSink::Keeps::All
                        ? count
                        : reports[sink].kept;
    if (kept > count)
      return run.fail({"it has kept more records than there are"});
    bool isFinal = sweep.sinks[sink].isFinal;
    SinkOutput &output = outputs[sink];
    output.kept = kept;
    if (roomTakenBy(outputs) > invocation.roomBytes)
      return run.decline({lacksRoom});
    DeviceRun::Scope staging(run);
    DeviceColumns columns(run, sweep.sinks[sink].columns, kept,
                          isFinal && call.keepsOnDevice);
    std::vector<std::byte *> table;
    for (size_t earlier = 0; earlier < sink; ++earlier)
      table.resize(table.size() + sweep.sinks[earlier].columns.size());
    appendAll(table, columns.staged);
    frame.columns = run.putAll(table);
    columns.make = [&, given = run.put(frame)](uint64_t first, uint64_t end) {
      run.launchSweep(sweep.symbol + "_gather" + std::to_string(sink),
                      end - first, given, placed, first, end);
    };
    if (isFinal && call.takeFromDevice)
      call.takeFromDevice(columns);
    else if (output.takeTile)
      columns.handOver(output.takeTile);
    else
      output.checksums =
          columns.copyTo(output.columns, isFinal ? call.memory : nullptr);
  }

  DeviceRun &run;
  const DeviceRun::Scope scope;
  Invocation &invocation;
  const Sweep &sweep;
  const DeviceSweep &plan;
  const uint64_t count, blockRecords, blocks, sinks;
  DeviceFeatures features;
  std::vector<DeviceBins> bins;
  abi::Frame frame;
  device::Sweep shared{};
  const device::Sweep *placed = nullptr;
  std::vector<device::SinkReport> reports;
  std::vector<device::Magnitudes> magnitudes;
};

} // namespace

bool readsDevice(const Sweep &sweep, const BlockInput &block) {
  return sweep.readsBlock &&
         std::ranges::any_of(sweep.sources, [&](const Source &source) {
           return source.kind == Source::Kind::Field &&
                  !block.inputs[source.field].gpu.empty();
         });
}

void sweepOnDevice(Invocation &invocation, const Sweep &sweep,
                   const KernelInput &input, SweptCells *cells, uint64_t count,
                   std::span<const ServiceCall> calls,
                   std::span<SinkOutput> outputs) {
  DeviceRun &run = *input.device;
  DeviceRun::Scope scope(run);
  const device::Cells *fields = placeFields(run, sweep, *input.block, cells);
  for (bool isDone = false; !isDone;) {
    Attempt attempt(run, invocation, sweep, fields, count);
    isDone = attempt.sweepAll();
    if (isDone)
      attempt.collect(calls, outputs);
  }
  if (run)
    return;
  invocation.failAll(sweep, *run.failure);
  // One step's outlier must not keep the later ones off the GPU.
  run.program->bins = {};
}

} // namespace ds
