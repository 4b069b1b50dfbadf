#include "runtime/stager/protocol/StreamState.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// Ranks that are in step offer an output within this, and need not hear of it.
constexpr Milliseconds announcementDelay(20);
/// A tap has no stride to go by until it has written so many.
constexpr uint64_t outputsAnnouncedAtOnce = 2;

} // namespace

uint64_t StreamState::wakeStep(int64_t number) {
  auto next = ordinals.lower_bound(number);
  // The planner has counted a step that is later than all others.
  uint64_t ordinal =
      next == ordinals.end() ? planner.offeredEnd() - 1 : next->second;
  bool isLate = next != ordinals.end() && next->first != number;
  if (isLate) {
    planner.noteLateOutput();
    postpone(ordinal);
  }
  if (ordinals.emplace(number, ordinal).second) {
    HeldStep &step =
        steps[ordinal] = {number, ++context.arrivals, context.uptime};
    if (isLate)
      step.arrival = steps.at(ordinal + 1).arrival;
  }
  parked.erase(ordinal);
  awake.insert(ordinal);
  if (isLate)
    for (const auto &[rank, held] : steps.at(ordinal + 1).blocks)
      noteSkips(ordinal + 1, rank);
  return ordinal;
}

/// Makes each step from `first` on the next output. None of them is whole, so
/// no more has been done than to pull and filter their blocks.
void StreamState::postpone(uint64_t first) {
  for (uint64_t end = steps.rbegin()->first + 1; end > first; --end) {
    auto entry = steps.extract(end - 1);
    HeldStep &step = entry.mapped();
    ordinals[step.number] = entry.key() = end;
    step.isPlanned = false;
    step.history = 0;
    step.tasks.clear();
    for (auto &[rank, held] : step.blocks)
      if (held.state == HeldBlock::State::Here && held.block->raw() &&
          held.block->parts.size() == 1)
        held.tried.clear();
    steps.insert(std::move(entry));
    parked.erase(end - 1);
    awake.insert(end);
  }
  for (uint64_t *cursor : {&timedEnd, &reportedEnd, &announcedEnd})
    *cursor = std::min(*cursor, first);
}

void StreamState::retire(uint64_t ordinal) {
  ordinals.erase(finishedSteps[ordinal] =
                     steps.extract(ordinal).mapped().number);
}

void StreamState::noteSkips(uint64_t end, int32_t rank) {
  for (uint64_t ordinal = end; ordinal-- > wholeEnd;) {
    HeldStep &step = steps.at(ordinal);
    if (step.blocks.contains(rank))
      break;
    context.effects.warn(
        "rank " + std::to_string(rank) + " has skipped step " +
        std::to_string(step.number) + " of " + quote(name) +
        ", which is stored without it; every rank must begin and end "
        "every step");
    unpark(ordinal);
    keeper.leaveOut(step.blocks[rank],
                    {name, step.number, ordinal, rank, planner.ranks()});
  }
}

int64_t StreamState::firstUnpulled(int32_t rank) const {
  for (uint64_t ordinal : awake) {
    const HeldStep &step = steps.at(ordinal);
    if (auto held = step.blocks.find(rank);
        held != step.blocks.end() && held->second.copies.inTap)
      return step.number;
  }
  return INT64_MAX;
}

void StreamState::reportOffered(uint64_t recounts) {
  for (uint64_t &next = reportedEnd = std::max(reportedEnd, wholeEnd);
       steps.contains(next); ++next) {
    const HeldStep &step = steps.at(next);
    if (step.blocks.size() != planner.ownRanks().size())
      return;
    // With no round to wait for, a flush never finds its step stalled.
    if (context.treeRank.isLead() && planner.hasEveryRank()) {
      for (uint32_t child : context.treeRank.children())
        context.effects.tell(child,
                             stager_group::Reached{stager_group::Round::Offered,
                                                   {name, next},
                                                   step.number});
      noteWhole(step.number);
    } else {
      context.effects.tell(
          context.treeRank.own,
          stager_group::Contribution{.round = stager_group::Round::Offered,
                                     .id = {name, next},
                                     .step = step.number,
                                     .ranks = int32_t(step.blocks.size()),
                                     .recounts = recounts});
    }
  }
}

void StreamState::noteWhole(int64_t number) {
  uint64_t ordinal = wholeEnd++;
  int64_t previous = std::exchange(lastWholeStep, number);
  unpark(ordinal);
  planner.noteWhole({ordinal, number, previous});
  if (context.treeRank.isLead())
    context.effects.record(note::Counted{name, ordinal, number});
  if (steps.contains(ordinal))
    for (const auto &[rank, held] : steps.at(ordinal).blocks)
      if (uint64_t skipped = ordinal - std::min(ordinal, held.block->ordinal);
          held.tap != 0 && held.skipped != skipped)
        context.effects.send(held.tap,
                             message::Counted{name, number, previous, skipped});
}

void StreamState::announceOutputs() {
  for (uint64_t &next = announcedEnd = std::max(announcedEnd, reportedEnd);
       steps.contains(next); ++next) {
    const HeldStep &step = steps.at(next);
    if (next >= outputsAnnouncedAtOnce &&
        context.uptime - step.began < announcementDelay)
      return;
    for (int32_t rank : planner.ownRanks())
      if (!step.blocks.contains(rank))
        planner.sendToRank(rank, message::Begun{name, step.number});
  }
}

/// A step goes once the last one that could wake it is finished.
void StreamState::forgetHistory(bool all) {
  auto working = std::ranges::find_if(
      steps, [](const auto &each) { return !each.second.isResting; });
  uint64_t finishedEnd =
      working == steps.end() ? planner.offeredEnd() : working->first;
  while (steps.begin() != working) {
    auto &[ordinal, step] = *steps.begin();
    if ((!all && ordinal + step.history >= finishedEnd) ||
        step.hasBlock(HeldBlock::State::Busy))
      return;
    keeper.letGo(step);
    keeper.discharge(step);
    planner.noteHistoryGone(ordinal);
    awake.erase(ordinal);
    retire(ordinal);
  }
}

void StreamState::raiseWatermark() {
  uint64_t end = steps.empty() ? planner.offeredEnd() : steps.begin()->first;
  planner.forgetBefore(end);
  auto unsettled = finishedSteps.lower_bound(end);
  if (unsettled == finishedSteps.begin())
    return;
  // One stager can speak for all, since a step finishes only once it is
  // published.
  auto [last, step] = *std::prev(unsettled);
  if (const auto &own = planner.ownRanks(); !own.empty() && own.front() == 0)
    context.effects.record(
        note::CommitWatermark{name, planner.ranks(), last + 1, step});
  finishedSteps.erase(finishedSteps.begin(), unsettled);
  overdueSteps.erase(overdueSteps.begin(), overdueSteps.upper_bound(step));
  stalls.erase(stalls.begin(), stalls.lower_bound(end));
}

} // namespace ds
