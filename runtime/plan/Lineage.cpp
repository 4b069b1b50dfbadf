#include "runtime/plan/Lineage.h"

#include "runtime/journal/RestartMark.h"
#include "runtime/plan/Graph.h"
#include "runtime/store/Restart.h"
#include "runtime/support/Report.h"

#include <algorithm>
#include <ranges>

namespace ds {
namespace {

std::optional<int64_t> newestStep(const RunHistory &history,
                                  const std::string &service) {
  std::optional<int64_t> newest;
  for (const auto &[file, word] : history.published)
    if (file.first == service && word.complete)
      newest = file.second;
  return newest;
}

using Ordinals = std::map<int64_t, uint64_t>;

bool hasStepBetween(const Ordinals &steps, int64_t after, int64_t before) {
  auto next = steps.upper_bound(after);
  return next != steps.end() && next->first < before;
}

/// A launch can read its checkpoint just before a newer one is recovered, and
/// die before it stores one of its own. If `firstStep` directly follows that
/// newer checkpoint, such launches were dead ends. They come newest first.
std::vector<std::string> findDeadEnds(const OutputFolder &output,
                                      const std::string &run,
                                      const std::string &checkpoints,
                                      const std::string &stream,
                                      int64_t firstStep) {
  struct Launch {
    std::string run;
    Ordinals steps;
    bool wasKilled = false;
  };
  std::vector<Launch> since;
  std::optional<int64_t> checkpoint;
  std::vector<Path> runs = listFolder(output.runs());
  for (const Path &folder : runs | std::views::reverse) {
    std::string name = folder.filename();
    Expected<RunHistory> history =
        name < run && !checkpoint ? RunHistory::read(output, name) : Error{};
    if (!history)
      continue;
    if (!history->abandoned)
      checkpoint = newestStep(*history, checkpoints);
    since.push_back(
        {name, std::move(history->ordinals[stream]), history->wasKilled()});
  }
  if (!checkpoint || *checkpoint > firstStep ||
      std::ranges::any_of(since, [&](const Launch &each) {
        return hasStepBetween(each.steps, *checkpoint, firstStep);
      }))
    return {};
  const Ordinals &line = since.back().steps;
  std::vector<std::string> dead;
  for (const Launch &each : std::span(since).first(since.size() - 1)) {
    if (each.steps.empty() || each.steps.begin()->first > *checkpoint ||
        !isRestart(output, each.run))
      continue;
    // Some applications write the checkpoint's own step again. So does one that
    // goes on from `each`, if that stopped just short of it.
    if (*checkpoint < firstStep ||
        (each.wasKilled &&
         hasStepBetween(line, each.steps.rbegin()->first, firstStep)))
      dead.push_back(each.run);
  }
  return dead;
}

} // namespace

Inheritance inheritanceOf(const OutputFolder &output, const std::string &run,
                          const note::RunBegan &began,
                          const std::string &stream, Replay::Output first) {
  for (const Service &service : began.services)
    if (service.keepLast > 0)
      for (const std::string &dead :
           findDeadEnds(output, run, service.key.name, stream, first.step))
        if (Status undone = abandon(output, dead, run); !undone)
          report(undone.error());
  Heir heir{began, stream, first, isRestart(output, run)};
  if (Expected<Graph> graph = Graph::of(began))
    for (const Stage &stage : graph->stages)
      heir.stages.insert(stage.name());
  return findInheritance(heir, runsBefore(output, run));
}

Status supersedeIdleServices(const OutputFolder &output,
                             const std::string &run) {
  Path swept = takeoversFolder(output, run) / "swept";
  if (!isRestart(output, run) || isAbandoned(output, run) ||
      access(swept.c_str(), F_OK) == 0 ||
      std::ranges::any_of(output.logs(run), isBeingWritten))
    return {};
  Expected<RunHistory> history = RunHistory::read(output, run);
  Expected<Graph> graph = history ? Graph::of(history->began) : Graph();
  if (!history || !graph || history->began.job.empty())
    return {};
  std::map<std::string, int64_t> firstSteps;
  for (const auto &[stream, ordinals] : history->ordinals) {
    for (auto [step, ordinal] : ordinals) {
      std::vector<DueService> due = history->servicesAt(stream, ordinal, step);
      // It takes nothing away where it has no whole step of its own.
      if (history->published.empty() ||
          !std::ranges::all_of(due, [&, step = step](const DueService &each) {
            return history->isComplete(each.service->key.name, step);
          }))
        continue;
      for (const ServiceVersion &each : history->versionsAt(stream, ordinal))
        if (const std::string &name = each.service->key.name;
            each.service->keepLast == 0 && !history->lastWord(name, step) &&
            givesWay(output, run, name, step))
          firstSteps.emplace(name, step);
    }
  }
  for (const Stage &stage : graph->stages)
    for (const StageInput &input : stage.inputs)
      if (firstSteps.contains(input.producer))
        firstSteps.emplace(stage.name(), firstSteps.at(input.producer));
  for (const auto &[service, step] : firstSteps)
    if (Status done = passOver(output, run, service, step); !done)
      return done;
  return makeFolders(swept);
}

} // namespace ds
