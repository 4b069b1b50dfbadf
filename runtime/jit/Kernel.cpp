#include "runtime/jit/Kernel.h"

#include "runtime/device/DeviceRun.h"
#include "runtime/jit/KernelDriver.h"
#include "runtime/jit/device/DeviceSweeper.h"

#include <algorithm>

namespace ds {
namespace {

/// The records on their way from one sweep of a service to the next.
struct Intermediate {
  std::vector<Buffer> columns;
  uint64_t count = 0;
};

bool isFallback(const Sweep &sweep) {
  return sweep.regrouping && sweep.regrouping->isFallback;
}

/// One call of Kernel::run.
class BlockRun {
public:
  BlockRun(const LinkedCode &code, const KernelInput &input,
           std::span<const ServiceCall> calls)
      : invocation(code), input(input), calls(calls), results(calls.size()),
        intermediates(calls.size()) {}

  std::vector<ServiceResult> run() {
    invocation.setPlace(input.rank, input.step);
    invocation.roomBytes = input.roomBytes;
    for (size_t service = 0; service < calls.size(); ++service) {
      const ServiceCall &call = calls[service];
      invocation.bindParams(service, *call.params);
      if (call.table)
        invocation.bindTable(service, *call.table, call.bins);
      if (call.refusal)
        invocation.fail(service, *call.refusal);
    }
    invocation.bindAttributes(input.block->attributes,
                              input.block->ownedBytes() > 0);

    if (invocation.prepareFeatures()) {
      bool previousRan = false;
      for (const Sweep &sweep : invocation.code.image().sweeps)
        previousRan = !(isFallback(sweep) && previousRan) && tryToRun(sweep);
    }
    for (size_t service = 0; service < calls.size(); ++service) {
      if (invocation.failures[service])
        results[service] = {.fault = invocation.failures[service]};
      else
        results[service].features = invocation.finishFeatures(service);
    }
    return std::move(results);
  }

private:
  struct Reading {
    TileReader tileReader;
    uint64_t count = 0;
    bool isOnDevice = false;
  };

  bool runsOnDevice(const Sweep &sweep, uint64_t count) const {
    if (!input.device || !sweep.device || count == 0 ||
        !readsDevice(sweep, *input.block))
      return false;
    if (!sweep.device->hostReason.empty())
      input.device->hostReason = sweep.device->hostReason;
    return sweep.device->hostReason.empty();
  }

  Reading readIntermediate(const Sweep &sweep) {
    const Intermediate &previous = intermediates[sweep.sinks[0].service];
    std::vector<const std::byte *> fields;
    for (const Source &source : sweep.sources)
      fields.push_back(previous.columns[source.field].data());
    return {{sweep.layout, fields}, previous.count};
  }

  Expected<Reading> readBlock(const Sweep &sweep) {
    const Projection &projection =
        invocation.code.image().services[sweep.sinks[0].service].projection;
    const BlockInput &block = *input.block;
    const Domain *records = block.recordsOf(projection.group);
    uint64_t count = records ? records->ownedCells() : 0;
    cells.reset();
    if (projection.grid) {
      Expected<SweptCells> found = SweptCells::find(projection, block);
      if (!found)
        return found.error();
      cells = std::move(*found);
      count = cells->set().after(cells->cut).ownedCells();
    }
    // Records of another size are cut from the whole field, packed.
    std::optional<Layout> whole;
    if (sweep.regrouping &&
        sweep.regrouping->components != sweep.layout[0].field.components) {
      Field given = sweep.layout[0].field;
      given.components = sweep.regrouping->components;
      whole = packedLayout({given});
    }
    Expected<TileReader> reader = TileReader::open(
        whole ? *whole : sweep.layout, sweep.sources, block,
        cells ? &*cells : nullptr, calls[sweep.sinks[0].service].lookup);
    if (!reader)
      return Error{reader.error().message + " (" + invocation.place + ")",
                   reader.error().located};
    if (bool isOnDevice = runsOnDevice(sweep, count); isOnDevice || !whole)
      return Reading{std::move(*reader), count, isOnDevice};
    if (!wholeField.emplace(std::move(*reader)).reserve(count))
      return Error{"out of memory for the operator's input"};
    const std::byte *scalars = nullptr;
    wholeField->next(count, {&scalars, 1});
    return Reading{{sweep.layout, {&scalars, 1}}, count};
  }

  bool tryToRun(const Sweep &sweep) {
    if (invocation.haveAllFaulted(sweep))
      return false;
    Expected<Reading> reading =
        sweep.readsBlock ? readBlock(sweep) : readIntermediate(sweep);
    if (!reading) {
      invocation.failAll(sweep, reading.error());
      return false;
    }
    // The scalars in a record as it is given, as it is read, and as it is kept.
    int64_t given = 1, read = 1, kept = 1;
    if (sweep.regrouping) {
      given = sweep.regrouping->components;
      read = sweep.layout[0].field.components;
      kept = sweep.sinks[0].columns[0].components;
    }
    if (reading->count * given % read != 0)
      return false;
    uint64_t count = reading->count * given / read;

    std::vector<SinkOutput> outputs(sweep.sinks.size());
    std::vector<Intermediate> next(sweep.sinks.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!findColumns(sweep.sinks[i], count, next[i], outputs[i])) {
        invocation.failAll(sweep, {"out of memory between operators"});
        return false;
      }
    }
    // Only a single thread's tiles, and a GPU, can stop when the room is full.
    bool mayOverflow = roomTakenBy(outputs, count) > invocation.roomBytes;
    if (reading->isOnDevice)
      sweepOnDevice(invocation, sweep, input, cells ? &*cells : nullptr, count,
                    calls, outputs);
    else if (sweep.isTiled || !mayOverflow)
      runSweep(invocation, sweep, reading->tileReader, count, outputs,
               mayOverflow ? 1 : input.threads);
    else
      invocation.failAll(sweep, {lacksRoom});
    if (roomTakenBy(outputs) > invocation.roomBytes)
      invocation.failAll(sweep, {lacksRoom});
    invocation.roomBytes -=
        std::min(roomTakenBy(outputs), invocation.roomBytes);

    bool isClustered = std::ranges::all_of(outputs, [](const auto &output) {
      return output.meter.pattern() == Pattern::Clustered;
    });
    Sieve sieve =
        std::exchange(invocation.survey, {}).chooseSieve(sweep, isClustered);
    for (size_t i = 0; i < outputs.size(); ++i) {
      uint32_t service = sweep.sinks[i].service;
      if (int64_t record = invocation.states[service].faultRecord;
          record != abi::noFault)
        invocation.collectFault(service, record * read / given);
      if (sweep.readsBlock) {
        results[service].pattern = outputs[i].meter.pattern();
        results[service].sieve = sieve;
      }
      results[service].kept = next[i].count = outputs[i].kept * kept;
      results[service].checksums = std::move(outputs[i].checksums);
      intermediates[service] = std::move(next[i]);
    }
    return true;
  }

  bool findColumns(const Sink &sink, uint64_t capacity, Intermediate &next,
                   SinkOutput &output) {
    if (sink.isFinal) {
      output.columns = calls[sink.service].columns;
      output.progress = input.progress;
      for (const Field &field : sink.columns)
        output.roomPerRecord +=
            calls[sink.service].takesRoom ? field.recordBytes() : 0;
      output.takeTile = calls[sink.service].takeTile;
      TrackLookup *lookup = calls[sink.service].lookup;
      if (lookup && input.progress)
        output.progress = [this, own = output.columns](std::byte *column,
                                                       uint64_t sizeBytes) {
          if (std::ranges::count(own, column) > 0)
            input.progress(column, sizeBytes);
        };
      return !lookup || lookup->addColumns(capacity, output.columns);
    }
    for (const Field &field : sink.columns)
      output.columns.push_back(
          next.columns.emplace_back(capacity * field.recordBytes()).data());
    return std::ranges::count(output.columns, nullptr) == 0;
  }

  Invocation invocation;
  const KernelInput &input;
  std::span<const ServiceCall> calls;
  std::vector<ServiceResult> results;
  std::vector<Intermediate> intermediates;
  // Of the sweep that is running.
  std::optional<SweptCells> cells;
  std::optional<TileReader> wholeField;
};

class LinkedKernel final : public Kernel {
public:
  explicit LinkedKernel(std::unique_ptr<LinkedCode> code)
      : code(std::move(code)) {}

  const std::vector<Field> &outputFields(size_t service) const override {
    return code->image().services[service].outputFields;
  }

  const Projection &projection(size_t service) const override {
    return code->image().services[service].projection;
  }

  uint64_t maxKept(size_t service, uint64_t count) const override {
    for (const Sweep &sweep : code->image().sweeps)
      if (sweep.sinks[0].service == service && sweep.regrouping &&
          !isFallback(sweep))
        count *= sweep.regrouping->components;
    return count;
  }

  bool accepts(size_t service, const ParamSet &params) const override {
    const ParamSet &own = code->image().services[service].params;
    return code->image().paramsAreFolded ? params == own
                                         : sameDeclarations(params, own);
  }

  const DeviceCode *deviceCode() const override {
    return code->image().device ? &*code->image().device : nullptr;
  }

  std::vector<ServiceResult>
  run(const KernelInput &input,
      std::span<const ServiceCall> calls) const override {
    return BlockRun(*code, input, calls).run();
  }

private:
  std::unique_ptr<LinkedCode> code;
};

} // namespace

Expected<std::shared_ptr<const Kernel>> Kernel::load(ByteSpan image) {
  auto code = LinkedCode::link(image);
  if (!code)
    return code.error();
  if ((*code)->image().sweeps.empty() && !(*code)->image().services.empty())
    return Error{"the image is a specializer, not a kernel"};
  return {std::make_shared<LinkedKernel>(std::move(*code))};
}

} // namespace ds
