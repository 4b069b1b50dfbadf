// The part of StagerProtocol that deals with ranks that come back, or do not.

#include "runtime/stager/protocol/StagerProtocol.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

/// Of those that only the tap's memory had.
int64_t StagerProtocol::firstUnpulled(const Stream &stream, int32_t rank) {
  for (uint64_t ordinal : stream.awake) {
    const Step &step = stream.steps.at(ordinal);
    if (auto held = step.blocks.find(rank);
        held != step.blocks.end() && !held->second.released)
      return step.number;
  }
  return INT64_MAX;
}

void StagerProtocol::offerAgain(Stream &stream, PeerId tap,
                                const message::Offer &offered) {
  const auto *logged = std::get_if<message::InLog>(&offered.location);
  const Block &block = offered.block;
  if (!logged || !stream.ordinals.contains(block.step))
    return;
  Step &step = stepOf({block.stream, block.step});
  if (!step.blocks.contains(block.rank))
    return;
  HeldBlock &held = step.blocks.at(block.rank);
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
    for (int64_t number : stream.overdueSteps)
      excuseRanks(name, stream, number);
  }
  for (auto entry = stream.steps.lower_bound(stream.timedEnd);
       entry != stream.steps.end() && hasRunOut(entry->second.began); ++entry) {
    stream.timedEnd = entry->first + 1;
    if (entry->first >= stream.wholeEnd)
      effects.tell(0, crew::Overdue{name, entry->second.number});
  }
}

void StagerProtocol::handle(crew::Overdue &overdue) {
  Stream &stream = streams.at(overdue.stream);
  stream.overdueSteps.insert(overdue.step);
  excuseRanks(overdue.stream, stream, overdue.step);
}

void StagerProtocol::excuseRanks(const std::string &name, Stream &stream,
                                 int64_t number) {
  for (int32_t rank : stream.planner.ownRanks()) {
    if (!mayGoWithout(stream.planner, rank) ||
        !stream.planner.excuse(rank, number))
      continue;
    // It is late for the steps before, too, which it has not skipped.
    for (uint64_t ordinal = wakeStep(name, stream, number) + 1;
         ordinal-- > stream.wholeEnd;) {
      Step &step = stream.steps.at(ordinal);
      if (step.blocks.contains(rank))
        break;
      stream.unpark(ordinal);
      goWithout(step, step.blocks[rank],
                {name, step.number, ordinal, rank, stream.planner.ranks()});
    }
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
  step.mustKeep = true;
  leaveOut(held, std::move(description));
}

void StagerProtocol::leaveOut(HeldBlock &held, Block description) {
  description.parts.clear();
  held.tap = 0;
  held.location = message::Dropped{};
  held.released = true;
  held.logged = false;
  held.loggedBytes = 0;
  held.record.rank = description.rank;
  replace(held, std::make_shared<Block>(std::move(description)));
}

} // namespace ds
