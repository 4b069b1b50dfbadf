// The part of StagerProtocol that deals with ranks that come back, or do not.

#include "runtime/format/Text.h"
#include "runtime/stager/StagerProtocol.h"

#include <algorithm>

namespace ds {

/// Of those that only the tap's memory had.
uint64_t StagerProtocol::firstUnpulled(const Stream &stream, int32_t rank) {
  for (uint64_t ordinal : stream.awake) {
    const auto &blocks = stream.steps.at(ordinal).blocks;
    if (auto held = blocks.find(rank);
        held != blocks.end() && !held->second.released)
      return ordinal;
  }
  return UINT64_MAX;
}

void StagerProtocol::offerAgain(Stream &stream, PeerId tap,
                                const message::Offer &offered) {
  const auto *logged = std::get_if<message::InLog>(&offered.location);
  auto step = stream.steps.find(offered.block.ordinal);
  if (!logged || step == stream.steps.end() ||
      !step->second.blocks.contains(offered.block.rank))
    return;
  HeldBlock &held = step->second.blocks.at(offered.block.rank);
  if (held.released)
    return;
  held.fallback = {offered.block, *logged, tap};
  if (held.state == HeldBlock::State::Offered ||
      held.state == HeldBlock::State::Lost)
    fallBack(held);
}

/// Starts again with the block, from its tap's log.
void StagerProtocol::fallBack(HeldBlock &held) {
  auto [block, location, tap] = *std::exchange(held.fallback, std::nullopt);
  held.tap = tap;
  held.location = std::move(location);
  held.block = std::make_shared<Block>(std::move(block));
  held.state = HeldBlock::State::Offered;
  held.released = held.logged = true;
  held.loggedBytes = held.block->sizeBytes();
  held.allowed = {};
  held.landedBytes = 0;
  held.failedPulls = 0;
  held.tried.clear();
}

void StagerProtocol::handle(crew::Fate &fate) {
  deadRanks.erase(fate.rank);
  silentRanks.erase(fate.rank);
  if (fate.kind == crew::Fate::Kind::Died)
    deadRanks.insert(fate.rank);
  if (fate.kind == crew::Fate::Kind::Silent)
    silentRanks.insert(fate.rank);
  for (auto &[name, stream] : streams)
    stream.planner.hear(fate);
}

/// With a rank dead, no step will be whole however long it waits.
bool StagerProtocol::hasRunOut(Clock::duration since) const {
  return !draining &&
         uptime - since >=
             (deadRanks.empty() ? rankTimeout : std::min(rankTimeout, timeout));
}

/// A rank that writes a log loses nothing by it, and recovery would give
/// exactly an undisturbed run's files.
bool StagerProtocol::mayGoWithout(const StreamPlanner &planner,
                                  int32_t rank) const {
  return !planner.isAway(rank) || deadRanks.contains(rank) ||
         silentRanks.contains(rank);
}

void StagerProtocol::callOverdue(const std::string &name, Stream &stream) {
  if (stream.planner.ownRanks().empty() || stream.planner.isClosed())
    return;
  // A rank that was away may have died since, or come back and hung.
  if (hasRunOut(stream.excusedAt)) {
    stream.excusedAt = uptime;
    for (const auto &[ordinal, number] : stream.overdueSteps)
      excuseRanks(name, stream, ordinal, number);
  }
  for (auto entry = stream.steps.lower_bound(stream.timedEnd);
       entry != stream.steps.end() && hasRunOut(entry->second.began); ++entry) {
    stream.timedEnd = entry->first + 1;
    if (!isWhole(name, stream, entry->first))
      effects.tell(0, crew::Overdue{name, entry->first, entry->second.number});
  }
}

void StagerProtocol::handle(crew::Overdue &overdue) {
  Stream &stream = streams.at(overdue.stream);
  stream.overdueSteps[overdue.ordinal] = overdue.step;
  excuseRanks(overdue.stream, stream, overdue.ordinal, overdue.step);
}

void StagerProtocol::excuseRanks(const std::string &name, Stream &stream,
                                 uint64_t ordinal, int64_t number) {
  if (auto step = stream.steps.find(ordinal);
      step != stream.steps.end() && step->second.number != number)
    return;
  for (int32_t rank : stream.planner.ownRanks())
    if (mayGoWithout(stream.planner, rank) &&
        stream.planner.excuse(rank, ordinal, number)) {
      Step &step = wakeStep(stream, ordinal, number);
      goWithout(step, step.blocks[rank],
                {name, number, ordinal, rank, stream.planner.ranks()});
    }
}

void StagerProtocol::goWithout(Step &step, HeldBlock &held, Block description) {
  effects.record(note::Overdue{description.stream, step.number});
  effects.warn("steps of " + quote(description.stream) +
               " are published without rank " +
               std::to_string(description.rank) +
               (deadRanks.contains(description.rank)
                    ? ", which has died"
                    : ", which is more than 'rank_timeout' behind; they are "
                      "made whole at the end of the run if it catches up"));
  description.parts.clear();
  held.location = message::Dropped{};
  held.released = true;
  held.logged = false;
  held.loggedBytes = 0;
  held.record.rank = description.rank;
  step.mustKeep = true;
  replace(held, std::make_shared<Block>(std::move(description)));
}

} // namespace ds
