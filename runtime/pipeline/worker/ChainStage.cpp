// Runs operators on a step file, as `ds apply` does.
#include "runtime/exec/ServiceRunner.h"
#include "runtime/pipeline/worker/Performer.h"
#include "runtime/support/Report.h"

namespace ds {
namespace {

class ChainStage final : public Performer {
public:
  explicit ChainStage(const WorkerSetup &setup)
      : runner(compiler, {setup.output}, setup.run) {
    runner.deferIndexing();
    runner.holdComplaints();
  }

  Status prepare(const Service &service) { return runner.prepare(service); }

  Expected<WorkReport> perform(const Assignment &work) override {
    const ServiceRef &service = work.task.service;
    ServiceStep step{service, work.task.step, service->params};
    step.placement = "workers";
    if (Expected<ParamSet> carried =
            decode<ParamSet>(fromHex(work.carry), "params"))
      overlay(step.params, *carried);
    Spool spool(work.task.output.state());
    if (Status done = filter(work.inputs[0], step, spool); !done)
      return done.error();

    Specialization next;
    if (service->specializes) {
      next = runner.specializeWithSignals(step, step.params);
      step.nextParams = next.params;
    }
    std::optional<note::Published> summary =
        work.earlier ? work.earlier->summary : runner.publish(step);
    if (std::optional<Error> failure = runner.takeComplaint(); !summary)
      return *failure;
    else if (failure)
      report(*failure);
    WorkReport done = reportOf(
        {work.earlier ? *work.earlier
                      : StoredStep{*summary, runner.takeUnindexed().back()}});
    done.signals = std::move(next.signals);
    done.carry = service->specializes ? toHex(encode(next.params)) : "";
    return done;
  }

private:
  Status filter(const InputFile &file, ServiceStep &step, Spool &spool) {
    Expected<FieldReader> reader = FieldReader::open(file);
    if (!reader)
      return reader.error();
    for (const RecordRange &range : file.blocks) {
      auto block =
          std::make_shared<Block>(Block{.stream = step.service->input,
                                        .step = step.step,
                                        .rank = range.rank,
                                        .attributes = file.attributes});
      Status done = runner.applyInto(
          *block, reader->page(range.rank, step.service->reach), step, spool);
      std::optional<Error> fault = runner.takeComplaint();
      // A fault may be only the effect of a page that could not be read.
      if (Status read = reader->pagesWereRead(); !read)
        return read;
      if (fault || !done)
        return fault ? *fault : done;
      step.add(range.rank, block);
    }
    return {};
  }

  CompileWorker compiler;
  ServiceRunner runner;
};

} // namespace

MadePerformer makeChain(const WorkerSetup &setup) {
  auto chain = std::make_unique<ChainStage>(setup);
  if (Status ready = chain->prepare(setup.stage.service); !ready)
    return ready.error();
  return {std::move(chain)};
}

} // namespace ds
