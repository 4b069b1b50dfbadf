#include "runtime/jit/Kernel.h"

#include "runtime/jit/Sweeper.h"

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
    invocation.bindAttributes(input.attributes, input.count > 0);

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
  bool tryToRun(const Sweep &sweep) {
    if (std::ranges::all_of(sweep.sinks, [&](const Sink &sink) {
          return invocation.hasFaulted(sink.service);
        }))
      return false;
    const Intermediate &previous = intermediates[sweep.sinks[0].service];
    std::span<const std::byte *const> fields = input.fields;
    uint64_t count = input.count;
    if (!sweep.readsBlock) {
      fields = previous.fields;
      count = previous.count;
    }
    uint64_t capacity = count * sweep.flatComponents;
    uint64_t group = 1;
    if (sweep.flatField) {
      fields = fields.subspan(*sweep.flatField, 1);
      group = sweep.layout[0].field.components;
      if (capacity % group != 0)
        return false;
      count = capacity / group;
    }

    std::vector<SinkOutput> outputs(sweep.sinks.size());
    std::vector<Intermediate> next(sweep.sinks.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!findColumns(sweep.sinks[i], capacity, next[i], outputs[i])) {
        for (const Sink &sink : sweep.sinks)
          invocation.fail(sink.service, {"out of memory between operators"});
        return false;
      }
    }
    runSweep(invocation, sweep, fields, count, outputs);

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
};

class LinkedKernel final : public Kernel {
public:
  explicit LinkedKernel(std::unique_ptr<LinkedCode> code)
      : code(std::move(code)) {}

  const std::vector<Field> &outputFields(size_t service) const override {
    return code->image().services[service].outputFields;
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
