#include "runtime/pipeline/StageSummary.h"

#include "runtime/store/Restart.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/series/Series.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <unistd.h>

namespace ds {

Expected<PipelineSummary> PipelineSummary::read(const OutputFolder &output,
                                                const std::string &run) {
  StageFolder folder{output, run};
  if (access(folder.graph().c_str(), F_OK) != 0)
    return PipelineSummary();
  Expected<Graph> graph = folder.readGraph();
  if (!graph)
    return graph.error();
  StageState stageState(folder, *graph);
  if (auto read = stageState.readToEnd(); !read)
    return read.error();

  PipelineSummary summary{
      .unstored = {graph->unstored.begin(), graph->unstored.end()}};
  Superseded superseded(output, run);
  // A stage also owes the steps that have yet to reach it.
  std::map<std::string, std::set<int64_t>> owed;
  for (const Stage &stage : graph->stages) {
    const std::string &name = stage.name();
    StageSummary &each = summary.stages.emplace_back(StageSummary{
        .name = name,
        .isOffline = stageState.shares[name].workers == 0,
        .leavesFiles =
            graph->isStored(name) && !storedSteps(output, name).empty(),
        .hasParts = std::holds_alternative<action::Partition>(stage.action),
        .workers = stageState.shares[name].workers,
        .total = stageState.totals[name]});
    if (stage.service.keepLast > 0 && !each.hasParts) {
      each.total.storedBytes = 0;
      for (int64_t step : output.steps(name))
        each.total.storedBytes += bytesOnDisk(output.stepFile(name, step));
    }
    for (int64_t step : stageState.flow.openSteps(name)) {
      if (std::ranges::any_of(stage.inputs, [&](const StageInput &input) {
            return superseded.contains(input.folder, step);
          }))
        continue;
      if (stageState.flow.steps(name).at(step) == Flow::State::Failed)
        each.failedSteps.push_back(step);
      else
        owed[name].insert(step);
      for (const std::string &reader : stageState.flow.owedOn({name, step}))
        if (stageState.flow.isOn(reader, step))
          owed[reader].insert(step);
    }
    each.owedSteps.assign(owed[name].begin(), owed[name].end());
  }
  return summary;
}

void PipelineSummary::addEarlier(const PipelineSummary &earlier) {
  for (const StageSummary &old : earlier.stages) {
    auto stage = std::ranges::find(stages, old.name, &StageSummary::name);
    if (stage == stages.end())
      continue;
    stage->total.add(old.total);
    stage->isOffline |= old.isOffline && !old.owedSteps.empty();
    stage->failedSteps.insert(stage->failedSteps.begin(),
                              old.failedSteps.begin(), old.failedSteps.end());
    stage->owedSteps.insert(stage->owedSteps.begin(), old.owedSteps.begin(),
                            old.owedSteps.end());
  }
}

bool PipelineSummary::isSound() const {
  return std::ranges::all_of(stages, [](const StageSummary &stage) {
    return stage.failedSteps.empty() &&
           (stage.isOffline || stage.owedSteps.empty());
  });
}

std::string PipelineSummary::describeDebts(const Path &output) const {
  std::string text;
  for (const StageSummary &stage : stages) {
    if (!stage.failedSteps.empty())
      text +=
          "ds: error: " + quote(stage.name) + " failed on " +
          plural(stage.failedSteps.size(), "step") + " (" +
          listNumbers(stage.failedSteps) +
          (stage.failedSteps.size() == 1 ? "): " : "), most recently so: ") +
          stage.total.lastFailure + '\n';
    if (!stage.owedSteps.empty())
      text += (stage.isOffline ? "ds: note: " : "ds: error: ") +
              quote(stage.name) +
              (stage.isOffline ? " is offline, and owes " : " still owes ") +
              plural(stage.owedSteps.size(), "step") + ": " +
              listNumbers(stage.owedSteps) + '\n';
  }
  if (!text.empty())
    text += "ds: note: their input is kept in " + quote(output.native()) +
            "; `ds recover` finishes it, with -c if ds.toml has had to be "
            "mended\n";
  return text;
}

} // namespace ds
