// Runs operators on a step file, as `ds apply` does.
#include "runtime/exec/RunStep.h"
#include "runtime/exec/StepSink.h"
#include "runtime/pipeline/worker/StageExecutor.h"
#include "runtime/support/Warnings.h"

namespace ds {
namespace {

class ChainStage final : public StageExecutor {
public:
  explicit ChainStage(const WorkerSetup &setup)
      : runner(compiler, OutputFolder{setup.output}.state()),
        sink(runner, {setup.output}, setup.run) {
    sink.skipIndexing();
    runner.holdComplaints();
  }

  Status prepare(const Service &service) { return runner.prepare(service); }

  Expected<WorkResult> perform(const Assignment &work) override {
    const ServiceRef &service = work.task.service;
    ServiceRun run{{.service = service,
                    .step = work.task.step,
                    .params = service->params,
                    .placement = "workers"}};
    if (Expected<ParamSet> carried =
            decode<ParamSet>(fromHex(work.carry), "params"))
      overlay(run.step.params, *carried);
    run.latest = run.step.params;
    ColumnSpill spill(work.task.output.state());
    FileSource source(work.inputs[0], service->input, work.task.step);
    // A fault may be only the effect of a page that could not be read.
    Status read = runStep(source, runner, {&run, 1}, &spill);
    std::optional<Error> fault = runner.takeComplaint();
    if (!read || !run.step.missingRanks.empty())
      return read ? *fault : read.error();
    if (fault)
      report(*fault);

    std::optional<StoredStep> stored =
        work.earlier ? work.earlier : sink.publish(run.step);
    if (!stored)
      return *runner.takeComplaint();
    WorkResult done = reportOf({std::move(*stored)});
    done.signals = std::move(run.next.signals);
    done.carry = service->specializes ? toHex(encode(run.next.params)) : "";
    return done;
  }

private:
  CompileWorker compiler;
  ServiceRunner runner;
  StepSink sink;
};

} // namespace

MadeExecutor makeChain(const WorkerSetup &setup) {
  auto chain = std::make_unique<ChainStage>(setup);
  if (Status ready = chain->prepare(setup.stage.service); !ready)
    return ready.error();
  return {std::move(chain)};
}

} // namespace ds
