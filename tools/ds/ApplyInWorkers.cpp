#include "tools/ds/ApplyInWorkers.h"

#include "runtime/pipeline/Preflight.h"
#include "runtime/pipeline/StageSummary.h"
#include "runtime/pipeline/Supervisor.h"
#include "runtime/plan/Services.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/support/Text.h"

#include <unistd.h>

namespace ds {
namespace {

/// The service's own folder, or that of a part of its partition.
bool isFolderOf(const StageConfig &stage, const std::string &name) {
  const std::string &own = stage.service.name;
  return name == own ||
         (std::holds_alternative<action::Partition>(stage.action) &&
          name.starts_with(own + ".") &&
          action::Partition::isPartName(name.substr(own.size() + 1)));
}

Expected<StageSummary> runInScratch(const Config &config,
                                    ApplyRequest request) {
  OutputFolder scratch{request.output = config.output};
  CompileWorker compiler;
  Expected<note::RunBegan> began = checkServices(config, compiler);
  Expected<Graph> graph = began ? Graph::of(*began) : began.error();
  if (Status sound = graph ? checkStages(*graph, scratch.root) : graph.error();
      !sound)
    return sound.error();
  request.run = uniqueName();
  Expected<ApplyResult> input = applyService(request, Communicator());
  if (!input)
    return input.error();
  Expected<FileDescriptor> lock = lockOutputFolder(scratch);
  auto run =
      lock ? beginRun(scratch, *began, false, request.run) : lock.error();
  Status done = run ? recoverStages(scratch, {}, false, [](const auto &) {})
                    : run.error();
  auto summary = done ? PipelineSummary::read(scratch, *run) : done.error();
  if (!summary)
    return summary.error();
  StageSummary stage = summary->stages.front();
  for (const note::Published &step : input->written)
    if (!step.complete)
      stage.failedSteps.push_back(step.step);
  return stage;
}

} // namespace

Expected<uint64_t> applyInWorkers(Config config, StageConfig stage,
                                  const ApplyRequest &request) {
  const OutputFolder output{request.output};
  Expected<FileDescriptor> lock = lockOutputFolder(output);
  if (!lock)
    return lock.error();
  for (const Path &folder : listFolder(output.root))
    if (isFolderOf(stage, folder.filename()) && !listFolder(folder).empty())
      return Error{quote(folder.native()) +
                   " exists and is not replaced; move it away, or write to "
                   "another folder"};
  const std::string &source = request.service.name;
  stage.inputs = {{source, source}};
  stage.service.selection.pausedFrom = Selection::never;
  config.output = absolutePath(output.state() / "apply");
  config.services = {request.service};
  config.events.clear();
  config.pipeline = std::make_shared<PipelineConfig>(PipelineConfig{
      {stage}, {source}, config.pipeline->pool, config.pipeline->poolOrigin});

  std::error_code ignored;
  std::filesystem::remove_all(config.output, ignored);
  Expected<StageSummary> summary = runInScratch(config, request);
  for (const Path &folder : listFolder(config.output))
    if (Path home = output.root / folder.filename();
        isFolderOf(stage, folder.filename()) &&
        rename(folder.c_str(), home.c_str()) != 0)
      return systemError("write", home);
  std::filesystem::remove_all(config.output, ignored);
  if (Status synced = syncPath(output.root); !synced)
    return synced.error();
  (void)readCatalog(output, UpdateIndex::Yes);
  if (!summary)
    return summary.error();
  std::vector<int64_t> lacking = summary->failedSteps;
  lacking.insert(lacking.end(), summary->owedSteps.begin(),
                 summary->owedSteps.end());
  if (stage.service.storesSeries)
    std::ranges::copy(output.steps(stage.service.name),
                      std::back_inserter(lacking));
  if (!lacking.empty())
    return Error{"the service " + quote(stage.service.name) + " failed on " +
                 plural(lacking.size(), "step") + ": " + listNumbers(lacking)};
  if (summary->total.endedBadly)
    return Error{"the program of " + quote(stage.service.name) +
                 " failed after its last step"};
  return summary->total.steps;
}

} // namespace ds
