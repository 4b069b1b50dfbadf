#include "runtime/plan/Lineage.h"

#include "runtime/journal/RestartMark.h"
#include "runtime/plan/Graph.h"
#include "runtime/store/Restart.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>

namespace ds {
namespace {

/// So many launches in a row can be dead ends.
constexpr size_t maxDeadEnds = 8;

/// What an earlier launch did on the stream that the new one has begun with.
struct EarlierLaunch {
  std::string run;
  std::set<int64_t> steps;
  std::map<std::string, int64_t> newestFiles; ///< By service.
  std::set<std::string> checkpoints; ///< Those services with `keep_last`.
  int64_t firstUnstored = INT64_MAX;
  bool wasKilled = false;

  EarlierLaunch(RunHistory &history, const std::string &stream)
      : run(history.run), wasKilled(history.wasKilled()) {
    for (auto [step, ordinal] : history.ordinals[stream]) {
      steps.insert(step);
      if (!history.areComplete(history.servicesAt(stream, ordinal, step), step))
        firstUnstored = std::min(firstUnstored, step);
    }
    for (const auto &[file, word] : history.published)
      if (word.complete)
        newestFiles[file.first] = file.second;
    for (const Service &service : history.began.services)
      if (service.keepLast > 0 && newestFiles.contains(service.key.name))
        checkpoints.insert(service.key.name);
  }

  bool hasStepBetween(int64_t after, int64_t before) const {
    auto next = steps.upper_bound(after);
    return next != steps.end() && *next < before;
  }
  /// Whether it has written the same steps as `line`, as far as both go.
  bool retraces(const EarlierLaunch &line) const {
    auto [own, theirs] =
        std::mismatch(steps.begin(), steps.end(),
                      line.steps.lower_bound(*steps.begin()), line.steps.end());
    return own != steps.begin() &&
           (own == steps.end() || theirs == line.steps.end());
  }
  /// Whether going on from it would have brought a step before this one.
  bool stopsShortOf(int64_t step, const EarlierLaunch &line) const {
    return retraces(line) && line.hasStepBetween(*steps.rbegin(), step);
  }
};

/// Newest first, back to the last that stored a checkpoint. Empty if the newest
/// has not written this stream, which then says nothing about it.
std::vector<EarlierLaunch> recentLaunches(const OutputFolder &output,
                                          const std::string &run,
                                          const std::string &stream) {
  std::vector<EarlierLaunch> recent;
  EarlierRuns earlier = runsBefore(output, run);
  while (std::optional<RunHistory> history = earlier()) {
    if (history->abandoned ||
        std::ranges::all_of(history->ordinals, [](const auto &each) {
          return each.second.empty();
        }))
      continue;
    if (history->ordinals[stream].empty()) {
      if (recent.empty())
        break;
      continue;
    }
    recent.emplace_back(*history, stream);
    if (!recent.back().checkpoints.empty() ||
        !isRestart(output, history->run) || recent.size() > maxDeadEnds)
      break;
  }
  return recent;
}

/// Whether `firstStep` directly follows the newest file that `line` has of the
/// service, and each launch `since` went back behind that and did not get past.
bool goesOnFrom(const EarlierLaunch &line, const std::string &service,
                std::span<const EarlierLaunch> since, int64_t firstStep) {
  int64_t checkpoint = line.newestFiles.at(service);
  bool isCertain = line.checkpoints.contains(service);
  if ((!isCertain && !line.checkpoints.empty()) || checkpoint > firstStep ||
      line.hasStepBetween(checkpoint, firstStep))
    return false;
  return std::ranges::all_of(since, [&](const EarlierLaunch &each) {
    // It may have written the checkpoint's step, and lost some of what led up
    // to it.
    bool lostSome = isCertain && each.wasKilled && checkpoint < firstStep &&
                    each.firstUnstored <= checkpoint && each.retraces(line);
    return (isCertain || each.wasKilled) &&
           !each.newestFiles.contains(service) &&
           !each.hasStepBetween(checkpoint, firstStep) &&
           (lostSome || each.stopsShortOf(firstStep, line));
  });
}

Status abandonDeadEnds(const OutputFolder &output,
                       const std::vector<EarlierLaunch> &recent,
                       const std::string &stream, int64_t firstStep) {
  for (size_t count = 1; count < recent.size(); ++count) {
    std::span since = std::span(recent).first(count);
    if (std::ranges::none_of(recent[count].newestFiles, [&](const auto &each) {
          return goesOnFrom(recent[count], each.first, since, firstStep);
        }))
      continue;
    for (const EarlierLaunch &dead : since)
      if (Status undone = abandon(output, dead.run); !undone)
        return undone;
    return {};
  }
  // It has gone on from a checkpoint that is not known here, or not the newest.
  int64_t lastStep = *recent[0].steps.rbegin();
  for (const EarlierLaunch &each : recent)
    if (std::vector<int64_t> lost =
            stepsSetAside(output, each.run, lastStep, firstStep);
        !lost.empty())
      warn(quote(stream) + " goes on at step " + std::to_string(firstStep) +
           ", but the launch before ended at step " + std::to_string(lastStep) +
           ". These steps in between are only in " +
           quote(asideFolder(output, each.run).root.native()) +
           ", as an earlier launch wrote them: " + listNumbers(lost));
  return {};
}

} // namespace

void chooseAncestors(const OutputFolder &output, const std::string &run,
                     const std::string &stream, int64_t firstStep) {
  Path chosen = takeoversFolder(output, run) / "chosen";
  if (!isRestart(output, run))
    return;
  FileDescriptor turn = awaitTurn(output, run);
  if (access(chosen.c_str(), F_OK) == 0)
    return;
  std::vector<EarlierLaunch> recent = recentLaunches(output, run, stream);
  if (recent.empty())
    return;
  Status done = abandonDeadEnds(output, recent, stream, firstStep);
  if (done = done ? makeFolders(chosen) : done; !done)
    report(done.error());
}

Inheritance inheritanceOf(const OutputFolder &output, const std::string &run,
                          const note::RunBegan &began,
                          const std::string &stream, Replay::Output first) {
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
      if (history->published.empty() || !history->areComplete(due, step))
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
