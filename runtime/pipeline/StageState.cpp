#include "runtime/pipeline/StageState.h"

#include "runtime/journal/Log.h"
#include "runtime/pipeline/StagePast.h"
#include "runtime/store/read/InputFile.h"

#include <algorithm>
#include <ranges>

namespace ds {

void StageTotals::add(const StageTotals &more) {
  steps += more.steps;
  kept += more.kept;
  storedBytes += more.storedBytes;
  latencySeconds += more.latencySeconds;
  longestLatencySeconds =
      std::max(longestLatencySeconds, more.longestLatencySeconds);
  endedBadly |= more.endedBadly;
  if (lastFailure.empty())
    lastFailure = more.lastFailure;
}

StageState::StageState(StageFolder folder, const Graph &graph)
    : flow(graph), folder(std::move(folder)), graph(graph) {
  add(ledger::Reopened());
}

void StageState::inherit() {
  earlierCarries.clear();
  for (auto &[stage, past] : readStagePasts(folder, graph)) {
    flow.inherit(stage, std::move(past.flow));
    for (auto &[step, carry] : past.carries)
      earlierCarries[{stage, step}] = std::move(carry);
  }
}

Status StageState::open() {
  inherit();
  return readLedger(folder.ledger(), std::bind_front(&StageState::apply, this));
}

Expected<Flow::Changes> StageState::readToEnd() {
  if (Status read = open(); !read)
    return read.error();
  readJournals();
  close();
  return flow.advance();
}

std::optional<StageState::News> StageState::readJournals() {
  std::optional<News> news;
  // The lead's comes last, so that it has every file that another calls
  // settled.
  std::vector<Path> files = listFolder(folder.output.runFolder(folder.run));
  for (const Path &file : files | std::views::reverse) {
    if (file.stem() != "journal")
      continue;
    for (const note::Note &entry : readNewNotes(file, journalOffsets[file])) {
      // Only its first output shows which launches a run goes on from.
      if (const auto *first = std::get_if<note::Switched>(&entry);
          first && first->isReplay && first->firstOrdinal == 0)
        inherit();
      flow.take(entry);
      if (!news)
        news.emplace();
      if (const auto *published = std::get_if<note::Published>(&entry))
        news->published.push_back({published->service.name, published->step});
      if (const auto *settled = std::get_if<note::CommitWatermark>(&entry);
          settled && !file.has_extension())
        settledByLead[settled->stream] = settled->lastStep;
      const auto *happened = std::get_if<note::Happened>(&entry);
      if (!happened || file.has_extension() || ++eventsRead <= eventsHeard)
        continue;
      for (ledger::Turned turn : turnsFor(happened->event, happened->step)) {
        turn.eventsHeard = eventsRead;
        news->turns.push_back(turn);
      }
    }
  }
  return news;
}

void StageState::close() {
  for (const SourceService &source : graph.sources)
    takeUnnotedFiles(source);
  flow.close();
}

/// A stager can die, or its disk fill, between writing a file and noting it.
void StageState::takeUnnotedFiles(const SourceService &source) {
  int64_t settled = settledByLead.try_emplace(source.stream, -1).first->second;
  const std::map<int64_t, Flow::State> &known = flow.steps(source.name);
  for (int64_t step : folder.output.steps(source.name)) {
    if (step <= settled ||
        (known.contains(step) && known.at(step) == Flow::State::Stored))
      continue;
    Expected<InputFile> file =
        InputFile::open(folder.output.stepFile(source.name, step));
    // Runs' names sort by age. The rest are a later run's.
    if (file && file->run > folder.run)
      return;
    if (file && file->run == folder.run)
      flow.take(file->summary(source.name));
  }
}

std::vector<ledger::Turned> StageState::turnsFor(const std::string &event,
                                                 int64_t step) const {
  std::vector<ledger::Turned> turns;
  for (const Stage &stage : graph.stages)
    for (const Trigger &trigger : stage.triggers)
      if (trigger.event == event)
        // Both a start and a stop leave the stage its event's own step.
        turns.push_back({{stage.name(), step < 0 ? flow.nextStep(stage.name())
                                                 : step + (!trigger.starts &&
                                                           step < INT64_MAX)},
                         trigger.starts,
                         0,
                         /*isCommand=*/step < 0});
  return turns;
}

void StageState::apply(const ledger::Entry &entry) {
  std::visit([&](const auto &each) { add(each); }, entry);
}

void StageState::add(const ledger::Finished &entry) {
  flow.set(entry.task, entry.state);
  StageTotals &total = totals[entry.task.name];
  if (entry.state == Flow::State::Failed)
    total.lastFailure = entry.why;
  else if (entry.wasRun)
    total.add({.steps = 1,
               .kept = entry.kept,
               .storedBytes = entry.storedBytes,
               .latencySeconds = entry.latencySeconds,
               .longestLatencySeconds = entry.latencySeconds});
  if (!entry.carry.empty())
    carries[entry.task] = entry.carry;
}

void StageState::add(const ledger::Turned &entry) {
  flow.turn(entry.from.name, entry.from.step, entry.on);
  eventsHeard = std::max(eventsHeard, entry.eventsHeard);
}

void StageState::add(const ledger::Traded &entry) {
  for (const auto &[stage, share] : entry.shares)
    if (shares.contains(stage))
      shares[stage] = share;
  trades.push_back(entry.why);
}

void StageState::add(const ledger::Reopened &) {
  for (const Stage &stage : graph.stages) {
    shares[stage.name()] = {stage.container.workers};
    StageTotals &total = totals[stage.name()];
    total.stepsBeforeRecovery = total.steps;
    for (int64_t step : std::set(flow.openSteps(stage.name())))
      flow.set({stage.name(), step}, Flow::State::Waiting);
  }
}

std::string StageState::carryFor(const StageStep &task) const {
  StageStep first{task.name, flow.steps(task.name).begin()->first};
  for (const auto &[known, end] :
       {std::pair(&carries, task), {&earlierCarries, first}})
    if (auto next = known->lower_bound(end);
        next != known->begin() && std::prev(next)->first.name == task.name)
      return std::prev(next)->second;
  return "";
}

} // namespace ds
