#include "runtime/store/catalog/LoggedSteps.h"

#include "runtime/journal/Launches.h"
#include "runtime/store/write/FileAttributes.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <unistd.h>

namespace ds {

namespace {

LoggedSteps stepsOfLaunch(const std::vector<Path> &logs) {
  LoggedSteps found;
  for (const Path &log : logs) {
    Expected<LogContents> contents = scanLog(log);
    if (!contents) {
      // A running job deletes the logs that it is done with.
      if (access(log.c_str(), F_OK) == 0)
        found.unreadable.push_back(contents.error());
      continue;
    }
    if (contents->damagedBytes > 0)
      found.unreadable.push_back({quote(log.native()) + " has " +
                                  formatBytes(contents->damagedBytes) +
                                  " that cannot be read"});
    for (auto &[block, offset] : contents->blocks) {
      for (Part &part : std::exchange(block.parts, {})) {
        if (part.headOperators > 0)
          continue;
        LoggedParts &step = found.steps[{
            part.isRaw() ? block.stream : part.service.name, block.step}];
        if (step.ranks == 0)
          step.ranks = block.ranks;
        if (step.ranks != block.ranks || step.byRank.contains(block.rank))
          continue;
        LoggedParts::Copy &copy =
            step.byRank[block.rank] = {log, offset, block};
        copy.block.parts.push_back(std::move(part));
      }
    }
  }
  return found;
}

} // namespace

LoggedSteps findLoggedSteps(const std::vector<Path> &logs) {
  LoggedSteps all;
  for (const Launch &launch : groupByLaunch(logs)) {
    LoggedSteps own = stepsOfLaunch(launch.logs);
    std::ranges::move(own.unreadable, std::back_inserter(all.unreadable));
    for (auto &[name, step] : own.steps)
      if (LoggedParts &best = all.steps[name];
          best.byRank.empty() ||
          (!best.isWhole() &&
           (step.isWhole() || step.byRank.size() > best.byRank.size())))
        best = std::move(step);
  }
  return all;
}

Expected<StepEntry> describeLoggedStep(const StepFileName &name,
                                       const LoggedParts &logged) {
  StepEntry entry{.service = name.service,
                  .step = name.step,
                  .complete = logged.isWhole(),
                  .isInLogs = true};
  // To a service that stores a stream whole, any part that it is shown is raw.
  ServiceStep step{std::make_shared<Service>(), name.step};
  for (const auto &[rank, copy] : logged.byRank) {
    auto block = std::make_shared<Block>(copy.block);
    block->parts[0].service = {};
    entry.stamp.sizeBytes += block->sizeBytes();
    step.blocks.push_back(std::move(block));
  }
  RankAttributes ranks(step);
  Expected<std::vector<AssembledField>> fields = step.assembleFields(ranks);
  if (!fields)
    return Error{"the logs of " + quote(name.service) +
                 " do not fit together: " + fields.error().message};
  for (const AssembledField &field : *fields) {
    FieldEntry &described = entry.fields.emplace_back(startEntry(field));
    for (const auto &[part, column, rank] : field.shares)
      if (!part->ranges.empty())
        described.ranges.merge(part->ranges[column]);
  }
  entry.records = step.summary().kept;
  finishEntry(entry, ranks.storedWith(*fields));
  return entry;
}

} // namespace ds
