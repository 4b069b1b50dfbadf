// The part of StagerProtocol that holds finished steps for paused services.

#include "runtime/stager/protocol/StagerProtocol.h"

#include <algorithm>

namespace ds {

bool StagerProtocol::startRetaining(const StepView &view, HeldBlock &held) {
  int32_t rank = held.block->rank;
  if (view.step.history == 0 || std::exchange(held.isRetained, true))
    return false;
  if (!held.block->raw() ||
      std::ranges::none_of(view.step.tasks, [&](const auto &each) {
        return each.second.isHeldFor(rank);
      })) {
    auto description = std::make_shared<Block>(*held.block);
    description->parts.clear();
    held.loggedBytes = 0;
    replace(held, description);
    return false;
  }
  // The other half is left for the steps that are under way.
  bool inMemory = memory.usedBytes + held.block->raw()->sizeBytes() <=
                  memory.memoryBytes / 2;
  held.state = HeldBlock::State::Busy;
  ++inFlight;
  effects.retain({view.name, view.step.number, rank}, held.block, inMemory);
  return true;
}

void StagerProtocol::retained(const BlockId &id, Expected<BlockRef> copy) {
  --inFlight;
  HeldBlock &held = stepOf(id).blocks.at(id.rank);
  if (!copy) {
    effects.warn("history has a gap: " + copy.error().message);
    auto description = std::make_shared<Block>(*held.block);
    description->parts.clear();
    held.location = message::Dropped{};
    copy = BlockRef(description);
  }
  const Part *raw = (*copy)->raw();
  held.loggedBytes = raw && raw->isMapped ? raw->sizeBytes() : 0;
  replace(held, *copy);
}

/// A step goes once the last one that could wake it is finished.
void StagerProtocol::forgetHistory(Stream &stream, bool all) {
  auto working = std::ranges::find_if(
      stream.steps, [](const auto &each) { return !each.second.isResting; });
  uint64_t finishedEnd = working == stream.steps.end()
                             ? stream.planner.offeredEnd()
                             : working->first;
  while (stream.steps.begin() != working) {
    auto &[ordinal, step] = *stream.steps.begin();
    if ((!all && ordinal + step.history >= finishedEnd) ||
        std::ranges::any_of(step.blocks, [](const auto &each) {
          return each.second.state == HeldBlock::State::Busy;
        }))
      return;
    letGo(step);
    for (const auto &[rank, held] : step.blocks)
      memory.usedBytes -= held.chargedBytes;
    stream.planner.noteHistoryGone(ordinal);
    stream.awake.erase(ordinal);
    stream.retire(ordinal);
  }
}

} // namespace ds
