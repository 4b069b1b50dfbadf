#include "runtime/jit/Kernel.h"

#include "runtime/jit/KernelDriver.h"

#include <algorithm>

namespace ds {
namespace {

/// The records on their way from one sweep of a service to the next.
struct Intermediate {
  std::vector<Buffer> memory;
  std::vector<const std::byte *> fields;
  uint64_t count = 0;
};

/// One call of Kernel::run.
class BlockRun {
public:
  BlockRun(const LinkedCode &code, const KernelInput &input,
           std::span<const ServiceCall> calls)
      : invocation(code), input(input), calls(calls), results(calls.size()),
        intermediates(calls.size()) {}

  std::vector<ServiceResult> run() {
    invocation.frame.step = input.step;
    invocation.frame.rank = input.rank;
    invocation.place = "rank " + std::to_string(input.rank) + ", step " +
                       std::to_string(input.step);
    for (size_t service = 0; service < calls.size(); ++service)
      if (calls[service].params)
        invocation.bindParams(service, *calls[service].params);
      else
        invocation.bindParams(service, {});
    invocation.bindAttributes(input.attributes,
                              input.block ? input.block->sizeBytes() > 0
                                          : input.count > 0);

    if (invocation.prepareFeatures()) {
      bool previousRan = false;
      for (const Sweep &sweep : invocation.code.image().sweeps)
        previousRan = !(sweep.isFallback && previousRan) && tryToRun(sweep);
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
  };

  bool failAll(const Sweep &sweep, const Error &error) {
    for (const Sink &sink : sweep.sinks)
      invocation.fail(sink.service, error);
    return false;
  }

  Expected<Reading> startReading(const Sweep &sweep) {
    uint32_t service = sweep.sinks[0].service;
    if (sweep.readsBlock && input.block)
      return readBlock(sweep,
                       invocation.code.image().services[service].projection);
    const Intermediate &previous = intermediates[service];
    std::span fields = sweep.readsBlock ? input.fields : previous.fields;
    return Reading{{sweep.layout, fields.subspan(sweep.flatField.value_or(0))},
                   sweep.readsBlock ? input.count : previous.count};
  }

  Expected<Reading> readBlock(const Sweep &sweep,
                              const Projection &projection) {
    const BlockInput &block = *input.block;
    uint64_t count = block.records();
    cut.clear();
    if (projection.grid) {
      const Domain &domain = *block.fields()[*projection.grid].domain;
      Expected<Cut> resolved = projection.slice.resolve(domain.shape);
      if (!resolved)
        return errorAt(projection.sliceOrigin, resolved.error().message);
      cut = std::move(*resolved);
      count = domain.after(cut).ownedCells();
    }
    for (const Source &source : sweep.sources)
      if (Status reached = checkReach(*block.fields()[source.field].domain,
                                      {cut, source.shift});
          !reached)
        return errorAt(source.origin, "the neighbour at " +
                                          describe(source.shift) + " " +
                                          reached.error().message + " (" +
                                          invocation.place + ")");
    if (!sweep.flatField)
      return Reading{{sweep.layout, sweep.sources, block, cut}, count};

    // A flat body regroups its field's scalars, and so needs them all at once.
    const Source &source = sweep.sources[*sweep.flatField];
    StridedField given = sweep.layout[0];
    given.field.components = sweep.flatComponents;
    if (projection.grid || block.fields()[source.field].pager)
      given.strideBytes = given.field.recordBytes();
    const std::byte *whole = nullptr;
    if (!flatReader.emplace(Layout{given}, std::span(&source, 1), block, cut)
             .reserve(count))
      return Error{"out of memory for the operator's input"};
    flatReader->next(count, {&whole, 1});
    return Reading{{sweep.layout, {&whole, 1}}, count};
  }

  bool tryToRun(const Sweep &sweep) {
    if (std::ranges::all_of(sweep.sinks, [&](const Sink &sink) {
          return invocation.hasFaulted(sink.service);
        }))
      return false;
    Expected<Reading> reading = startReading(sweep);
    if (!reading)
      return failAll(sweep, reading.error());
    uint64_t count = reading->count, capacity = count * sweep.flatComponents;
    uint64_t group = sweep.flatField ? sweep.layout[0].field.components : 1;
    if (capacity % group != 0)
      return false;
    count = capacity / group;

    std::vector<SinkOutput> outputs(sweep.sinks.size());
    std::vector<Intermediate> next(sweep.sinks.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!findColumns(sweep.sinks[i], capacity, next[i], outputs[i]))
        return failAll(sweep, {"out of memory between operators"});
    }
    runSweep(invocation, sweep, reading->tileReader, count, outputs,
             input.threads);

    for (size_t i = 0; i < outputs.size(); ++i) {
      const Sink &sink = sweep.sinks[i];
      int64_t record = invocation.states[sink.service].faultRecord;
      if (sweep.isTiled && record != abi::noFault)
        record = int64_t(record * group / sweep.flatComponents);
      invocation.collectFault(sink.service, record);
      // A flat result is counted in scalars, however the loop grouped them.
      next[i].count = outputs[i].kept;
      if (sweep.flatField && !sink.columns.empty())
        next[i].count *= sink.columns[0].components;
      if (sweep.readsBlock)
        results[sink.service].pattern = outputs[i].meter.pattern();
      results[sink.service].kept = next[i].count;
      results[sink.service].checksums = std::move(outputs[i].checksums);
      intermediates[sink.service] = std::move(next[i]);
    }
    return true;
  }

  bool findColumns(const Sink &sink, uint64_t capacity, Intermediate &next,
                   SinkOutput &output) {
    if (sink.isFinal) {
      output.columns = calls[sink.service].columns;
      output.progress = input.progress;
      return true;
    }
    for (const Field &field : sink.columns) {
      std::byte *column =
          next.memory.emplace_back(capacity * field.recordBytes()).data();
      if (!column)
        return false;
      output.columns.push_back(column);
      next.fields.push_back(column);
    }
    return true;
  }

  Invocation invocation;
  const KernelInput &input;
  std::span<const ServiceCall> calls;
  std::vector<ServiceResult> results;
  std::vector<Intermediate> intermediates;
  // Of the sweep that is running.
  Cut cut;
  std::optional<TileReader> flatReader;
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
      if (sweep.sinks[0].service == service && !sweep.isFallback)
        count *= sweep.flatComponents;
    return count;
  }

  bool accepts(size_t service, const ParamSet &params) const override {
    const ParamSet &own = code->image().services[service].params;
    return code->image().paramsAreFolded ? params == own
                                         : sameDeclarations(params, own);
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
