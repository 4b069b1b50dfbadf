#include "runtime/journal/LastStep.h"

#include "runtime/journal/Launches.h"
#include "runtime/journal/RestartMark.h"
#include "runtime/journal/RunHistory.h"

#include <algorithm>
#include <ranges>

namespace ds {
namespace {

int64_t lastInLogs(const std::vector<Path> &logs, const std::string &stream) {
  int64_t last = -1;
  std::map<int64_t, std::set<int32_t>> ranksOfStep;
  for (const Path &log : logs)
    if (Expected<LogIndex> index = indexLog(log))
      for (const BlockEntry &block : index->blocks) {
        if (block.stream != stream)
          continue;
        std::set<int32_t> &ranks = ranksOfStep[block.step];
        ranks.insert(block.rank);
        if (std::ssize(ranks) == block.ranks)
          last = std::max(last, block.step);
      }
  return last;
}

int64_t lastInFiles(const OutputFolder &output, const std::string &run,
                    const std::string &stream) {
  Expected<RunHistory> history = RunHistory::read(output, run);
  if (!history)
    return -1;
  // A service that failed on every step says nothing of any.
  std::set<std::string> working;
  for (const auto &[file, word] : history->published)
    if (word.complete)
      working.insert(file.first);
  for (auto [step, ordinal] : history->ordinals[stream] | std::views::reverse) {
    std::vector<DueService> due = history->servicesAt(stream, ordinal, step);
    size_t failing = std::erase_if(due, [&](const DueService &each) {
      return !working.contains(each.service->key.name);
    });
    if ((failing == 0 || !working.empty()) && history->areComplete(due, step))
      return step;
  }
  return -1;
}

} // namespace

LastSteps findLastSteps(const OutputFolder &output, const std::string &stream,
                        bool restarts) {
  struct Traces {
    std::vector<Path> logs;
    bool isRun = false, isRestart = false;
  };
  std::map<std::string, Traces> launches; // Their names sort by age.
  for (const std::string &run : output.runNames())
    launches[run] = {output.logs(run), true, hasRestartMark(output, run)};
  for (Launch &launch : groupByLaunch(output.logs("")))
    launches.try_emplace(
        launch.name,
        Traces{std::move(launch.logs), false,
               restarts || (launch.configured &&
                            hasRestartMark(output, launch.configured->job))});
  LastSteps found;
  bool isTakenBack = false;
  for (const auto &[name, traces] : launches | std::views::reverse) {
    if (isAbandoned(output, name))
      continue;
    int64_t own =
        std::max(lastInLogs(traces.logs, stream),
                 traces.isRun ? lastInFiles(output, name, stream) : -1);
    found.furthest = std::max(found.furthest, own);
    if (!isTakenBack)
      found.last = found.furthest;
    isTakenBack |= own >= 0 && traces.isRestart;
  }
  return found;
}

} // namespace ds
