// The part of StagerProtocol that lets one stager go on where another ended.
//
// The journal says up to which output a stream is settled. From there on, taps
// offer each block again: from their own logs, or as one that they no longer
// have, which is then in a stager's log or already in its files.

#include "runtime/stager/protocol/StagerProtocol.h"

#include <algorithm>

namespace ds {

void StagerProtocol::Stream::retire(uint64_t ordinal) {
  ordinals.erase(finishedSteps[ordinal] =
                     steps.extract(ordinal).mapped().number);
}

void StagerProtocol::noteSettled(const std::string &name, Stream &stream) {
  uint64_t end = stream.steps.empty() ? stream.planner.offeredEnd()
                                      : stream.steps.begin()->first;
  stream.planner.forgetBefore(end);
  auto unsettled = stream.finishedSteps.lower_bound(end);
  if (unsettled == stream.finishedSteps.begin())
    return;
  // One stager can speak for all, since a step finishes only once it is
  // published.
  auto [last, step] = *std::prev(unsettled);
  if (const auto &own = stream.planner.ownRanks();
      !own.empty() && own.front() == 0)
    effects.record(note::Settled{name, stream.planner.ranks(), last + 1, step});
  stream.finishedSteps.erase(stream.finishedSteps.begin(), unsettled);
  stream.overdueSteps.erase(stream.overdueSteps.begin(),
                            stream.overdueSteps.upper_bound(step));
  stream.stalls.erase(stream.stalls.begin(), stream.stalls.lower_bound(end));
}

void StagerProtocol::resume(const RunHistory &history,
                            const std::vector<message::Offer> &logged) {
  for (const auto &[name, settled] : history.settled) {
    streamNamed(name).wholeEnd = settled.end;
    streamNamed(name).lastWholeStep = settled.lastStep;
  }
  for (const auto &[name, plans] : history.plans)
    streamNamed(name);
  std::map<std::string, const StreamPlanner *> plannerOfService;
  for (auto &[name, stream] : streams) {
    stream.planner.resume(history);
    for (const ServiceKey &key : stream.planner.serviceKeys()) {
      plannerOfService[key.name] = &stream.planner;
      if (auto results = history.specialized.find(key);
          results != history.specialized.end())
        for (auto each = results->second.lower_bound(stream.wholeEnd);
             each != results->second.end(); ++each)
          leftOver.specialized[{name, each->first, key}] = each->second;
    }
  }
  for (const auto &[file, word] : history.published)
    if (!word.unfinished && plannerOfService.contains(file.first) &&
        file.second > plannerOfService[file.first]->lastStep())
      leftOver.files.insert(file);
  leftOver.overdue = history.overdue;
  for (const message::Offer &offered : logged)
    if (BlockId id{offered.block.stream, offered.block.step,
                   offered.block.rank};
        streams.contains(id.stream) &&
        id.step > streams.at(id.stream).lastWholeStep)
      leftOver.blocks.try_emplace(id, offered);
}

void StagerProtocol::recallBlock(Stream &stream, message::Offer &offered) {
  const Block &block = offered.block;
  auto logged = leftOver.blocks.extract({block.stream, block.step, block.rank});
  if (!std::holds_alternative<message::Dropped>(offered.location))
    return;
  if (logged && logged.mapped().block.writer == block.writer)
    std::tie(offered.block, offered.location) = std::pair(
        std::move(logged.mapped().block), std::move(logged.mapped().location));
  else if (offered.wasReleased)
    stream.planner.noteHistoryGone(block.ordinal + offered.skipped);
}

void StagerProtocol::recallTask(const StreamPlanner &planner,
                                const OutputId &id, int64_t step, Task &task) {
  if (leftOver.files.contains({id.service.name, step}))
    task.duty = Duty::None;
  if (id.ordinal >= planner.nextToSpecialize(id.service) ||
      !planner.service(id.service)->specializes)
    return;
  task.progress = Progress::Specialized;
  if (leftOver.specialized.contains(id))
    task.nextParams = leftOver.specialized.at(id);
}

} // namespace ds
