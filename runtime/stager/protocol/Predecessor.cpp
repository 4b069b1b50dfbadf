#include "runtime/stager/protocol/Predecessor.h"

namespace ds {
namespace {

/// A block that was logged for live readers has only their services' parts.
std::pair<bool, size_t> fullnessOf(const Block &block) {
  return {block.raw() != nullptr, block.parts.size()};
}

} // namespace

void Predecessor::resume(Streams &streams, const RunHistory &history,
                         const std::vector<message::Offer> &logged) {
  for (const auto &[name, settled] : history.settled) {
    streams.at(name).wholeEnd = settled.end;
    streams.at(name).lastWholeStep = settled.lastStep;
  }

  std::map<std::string, const StreamPlanner *> plannerOfService;
  for (auto &[name, stream] : streams) {
    stream.planner.resume(history);
    for (const ServiceKey &key : stream.planner.serviceKeys()) {
      plannerOfService[key.name] = &stream.planner;
      if (auto results = history.specialized.find(key);
          results != history.specialized.end())
        for (auto each = results->second.lower_bound(stream.wholeEnd);
             each != results->second.end(); ++each)
          specialized[{name, each->first, key}] = each->second;
    }
  }
  for (const auto &[file, word] : history.published)
    if (!word.unfinished && plannerOfService.contains(file.first) &&
        file.second > plannerOfService[file.first]->lastStep())
      files.insert(file);
  overdue = history.overdue;
  for (const message::Offer &offered : logged)
    if (BlockId id{offered.block.stream, offered.block.step,
                   offered.block.rank};
        streams.contains(id.stream) &&
        id.step > streams.at(id.stream).lastWholeStep)
      if (!blocks.contains(id) ||
          fullnessOf(offered.block) >= fullnessOf(blocks.at(id).block))
        blocks[id] = offered;
}

void Predecessor::recallBlock(StreamState &stream, message::Offer &offered) {
  const Block &block = offered.block;
  auto logged = blocks.extract({block.stream, block.step, block.rank});
  if (!std::holds_alternative<message::Dropped>(offered.location))
    return;
  if (logged && logged.mapped().block.writer == block.writer)
    std::tie(offered.block, offered.location) = std::pair(
        std::move(logged.mapped().block), std::move(logged.mapped().location));
  if (offered.wasReleased && !block.raw())
    stream.planner.noteHistoryGone(block.ordinal + offered.skipped);
}

void Predecessor::recallTask(const StreamPlanner &planner, const OutputId &id,
                             int64_t step, ServiceTask &task) const {
  if (files.contains({id.service.name, step}))
    task.duty = Duty::None;
  if (id.ordinal >= planner.nextToSpecialize(id.service) ||
      !planner.service(id.service)->specializes)
    return;
  task.progress = TaskProgress::Specialized;
  if (specialized.contains(id))
    task.nextParams = specialized.at(id);
}

} // namespace ds
