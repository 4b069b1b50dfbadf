#include "runtime/journal/LastStep.h"

#include "runtime/journal/Launches.h"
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
  for (auto [step, ordinal] : history->ordinals[stream] | std::views::reverse)
    if (std::ranges::all_of(history->servicesAt(stream, ordinal, step),
                            [&, step = step](const DueService &due) {
                              return history->isComplete(due.service->key.name,
                                                         step);
                            }))
      return step;
  return -1;
}

} // namespace

int64_t findLastStep(const OutputFolder &output, const std::string &stream) {
  struct Traces {
    std::vector<Path> logs;
    bool isRun = false;
  };
  std::map<std::string, Traces> launches; // Their names sort by age.
  for (const Path &folder : listFolder(output.runs()))
    launches[folder.filename()] = {output.logs(folder.filename()), true};
  for (Launch &launch : groupByLaunch(output.logs("")))
    launches.try_emplace(launch.name, Traces{std::move(launch.logs)});
  for (const auto &[name, traces] : launches | std::views::reverse)
    if (int64_t last =
            std::max(lastInLogs(traces.logs, stream),
                     traces.isRun ? lastInFiles(output, name, stream) : -1);
        last >= 0)
      return last;
  return -1;
}

} // namespace ds
