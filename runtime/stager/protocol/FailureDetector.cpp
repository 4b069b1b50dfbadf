#include "runtime/stager/protocol/FailureDetector.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

void FailureDetector::hear(const stager_group::RankStatus &rankStatus) {
  deadRanks.erase(rankStatus.rank);
  silentRanks.erase(rankStatus.rank);
  if (rankStatus.kind == stager_group::RankStatus::Kind::Died)
    deadRanks.insert(rankStatus.rank);
  if (rankStatus.kind == stager_group::RankStatus::Kind::Silent)
    silentRanks.insert(rankStatus.rank);
}

/// With a rank dead, no step will be whole however long it waits.
bool FailureDetector::hasRunOut(Clock::duration since) const {
  return !context.draining &&
         context.uptime - since >=
             (deadRanks.empty() ? rankTimeout : std::min(rankTimeout, timeout));
}

/// A rank that writes a log loses nothing by it, and recovery would give
/// exactly an undisturbed run's files. It could not do so for `track`, once the
/// other ranks had dropped the records that this one selects.
bool FailureDetector::mayGoWithout(const StreamPlanner &planner, int32_t rank) {
  for (const ServiceKey &key : planner.serviceKeys())
    if (const Service &service = *planner.service(key);
        service.program.reduction.track) {
      context.effects.warn("steps of " + quote(service.input) +
                           " wait for a late rank beyond 'rank_timeout', "
                           "since the service " +
                           quote(key.name) + " must track what it selects");
      return false;
    }
  return !planner.isAway(rank) || deadRanks.contains(rank) ||
         silentRanks.contains(rank);
}

void FailureDetector::callOverdue(StreamState &stream) {
  if (stream.planner.ownRanks().empty() || stream.planner.isClosed())
    return;
  // A rank that was away may have died since, or come back and hung.
  if (hasRunOut(stream.excusedAt)) {
    stream.excusedAt = context.uptime;
    for (int64_t number : stream.overdueSteps)
      excuseRanks(stream, number);
  }
  for (auto entry = stream.steps.lower_bound(stream.timedEnd);
       entry != stream.steps.end() && hasRunOut(entry->second.began); ++entry) {
    stream.timedEnd = entry->first + 1;
    if (entry->first >= stream.wholeEnd)
      context.effects.tell(
          0, stager_group::Overdue{stream.name, entry->second.number});
  }
}

void FailureDetector::excuseRanks(StreamState &stream, int64_t number) {
  for (int32_t rank : stream.planner.ownRanks()) {
    if (!mayGoWithout(stream.planner, rank) ||
        !stream.planner.excuse(rank, number))
      continue;
    // It is late for the steps before, too, which it has not skipped.
    for (uint64_t ordinal = stream.wakeStep(number) + 1;
         ordinal-- > stream.wholeEnd;) {
      HeldStep &step = stream.steps.at(ordinal);
      if (step.blocks.contains(rank))
        break;
      stream.unpark(ordinal);
      goWithout(
          step, step.blocks[rank],
          {stream.name, step.number, ordinal, rank, stream.planner.ranks()});
    }
  }
}

void FailureDetector::giveUpIfOverdue(const StreamPlanner &planner,
                                      HeldStep &step, HeldBlock &held) {
  if (held.state == HeldBlock::State::Lost && hasRunOut(held.lostAt) &&
      mayGoWithout(planner, held.block->rank))
    goWithout(step, held, *held.block);
}

void FailureDetector::goWithout(HeldStep &step, HeldBlock &held,
                                Block description) {
  context.effects.record(note::Overdue{description.stream, step.number});
  context.effects.warn(
      "steps of " + quote(description.stream) + " are published without rank " +
      std::to_string(description.rank) +
      (deadRanks.contains(description.rank)
           ? ", which has died"
           : ", which is more than 'rank_timeout' behind; they are "
             "made whole at the end of the run if it catches up"));
  step.mustKeep = true;
  keeper.leaveOut(held, std::move(description));
}

} // namespace ds
