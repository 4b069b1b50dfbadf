// The part of StagerProtocol that puts steps in order: which output each is,
// and when a checkpoint may follow the rest.

#include "runtime/stager/protocol/StagerProtocol.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// Ranks that are in step offer an output within this, and need not hear of it.
constexpr Milliseconds announcementDelay(20);
/// A tap has no stride to go by until it has written so many.
constexpr uint64_t outputsAnnouncedAtOnce = 2;

/// How likely an application is to restart from a service's steps.
enum class Restartable : uint8_t { No, Perhaps, Yes };

Restartable restartabilityOf(const Service &service) {
  if (service.keepLast > 0)
    return Restartable::Yes;
  return service.program.operators.empty() &&
                 service.program.slice.ranges.empty()
             ? Restartable::Perhaps
             : Restartable::No;
}

} // namespace

uint64_t StagerProtocol::wakeStep(const std::string &name, Stream &stream,
                                  int64_t number) {
  auto next = stream.ordinals.lower_bound(number);
  // The planner has counted a step that is later than all others.
  uint64_t ordinal = next == stream.ordinals.end()
                         ? stream.planner.offeredEnd() - 1
                         : next->second;
  bool isLate = next != stream.ordinals.end() && next->first != number;
  if (isLate) {
    stream.planner.noteLateOutput();
    postpone(stream, ordinal);
  }
  if (stream.ordinals.emplace(number, ordinal).second) {
    Step &step = stream.steps[ordinal] = {number, ++lastArrival, uptime};
    if (isLate)
      step.arrival = stream.steps.at(ordinal + 1).arrival;
  }
  stream.parked.erase(ordinal);
  stream.awake.insert(ordinal);
  if (isLate)
    for (const auto &[rank, held] : stream.steps.at(ordinal + 1).blocks)
      noteSkips(name, stream, ordinal + 1, rank);
  return ordinal;
}

/// Makes each step from `first` on the next output. None of them is whole, so
/// no more has been done than to pull and filter their blocks.
void StagerProtocol::postpone(Stream &stream, uint64_t first) {
  for (uint64_t end = stream.steps.rbegin()->first + 1; end > first; --end) {
    auto entry = stream.steps.extract(end - 1);
    Step &step = entry.mapped();
    stream.ordinals[step.number] = entry.key() = end;
    step.isPlanned = false;
    step.history = 0;
    step.tasks.clear();
    for (auto &[rank, held] : step.blocks)
      if (held.state == HeldBlock::State::Here && held.block->raw() &&
          held.block->parts.size() == 1)
        held.tried.clear();
    stream.steps.insert(std::move(entry));
    stream.parked.erase(end - 1);
    stream.awake.insert(end);
  }
  for (uint64_t *cursor :
       {&stream.timedEnd, &stream.reportedEnd, &stream.announcedEnd})
    *cursor = std::min(*cursor, first);
}

/// The rank has offered the output `end`, and so will offer none before it.
void StagerProtocol::noteSkips(const std::string &name, Stream &stream,
                               uint64_t end, int32_t rank) {
  for (uint64_t ordinal = end; ordinal-- > stream.wholeEnd;) {
    Step &step = stream.steps.at(ordinal);
    if (step.blocks.contains(rank))
      break;
    effects.warn("rank " + std::to_string(rank) + " has skipped step " +
                 std::to_string(step.number) + " of " + quote(name) +
                 ", which is stored without it; every rank must begin and end "
                 "every step");
    stream.unpark(ordinal);
    leaveOut(step.blocks[rank],
             {name, step.number, ordinal, rank, stream.planner.ranks()});
  }
}

void StagerProtocol::handle(crew::Recount &recount) {
  if (!reductions.recount(recount))
    return;
  Stream &stream = streamNamed(recount.stream);
  if (recount.step > stream.lastWholeStep &&
      stream.ordinals.upper_bound(recount.step) != stream.ordinals.end())
    wakeStep(recount.stream, stream, recount.step);
  stream.reportedEnd = stream.wholeEnd;
}

void StagerProtocol::reportOffered(const std::string &name, Stream &stream) {
  for (uint64_t &next = stream.reportedEnd =
           std::max(stream.reportedEnd, stream.wholeEnd);
       stream.steps.contains(next); ++next) {
    const Step &step = stream.steps.at(next);
    if (step.blocks.size() != stream.planner.ownRanks().size())
      return;
    if (seat.isAlone())
      noteWhole(name, stream, step.number);
    else
      effects.tell(seat.own,
                   crew::Report{.round = crew::Round::Offered,
                                .id = {name, next},
                                .step = step.number,
                                .ranks = int32_t(step.blocks.size()),
                                .recounts = reductions.recountsOf(name)});
  }
}

void StagerProtocol::noteWhole(const std::string &name, Stream &stream,
                               int64_t number) {
  uint64_t ordinal = stream.wholeEnd++;
  int64_t previous = std::exchange(stream.lastWholeStep, number);
  stream.unpark(ordinal);
  stream.planner.noteWhole({ordinal, number, previous});
  if (seat.isLead())
    effects.record(note::Counted{name, ordinal, number});
  if (stream.steps.contains(ordinal))
    for (const auto &[rank, held] : stream.steps.at(ordinal).blocks)
      if (uint64_t skipped = ordinal - std::min(ordinal, held.block->ordinal);
          held.tap != 0 && held.skipped != skipped)
        effects.send(held.tap,
                     message::Counted{name, number, previous, skipped});
}

void StagerProtocol::announceOutputs(const std::string &name, Stream &stream) {
  for (uint64_t &next = stream.announcedEnd =
           std::max(stream.announcedEnd, stream.reportedEnd);
       stream.steps.contains(next); ++next) {
    const Step &step = stream.steps.at(next);
    if (next >= outputsAnnouncedAtOnce &&
        uptime - step.began < announcementDelay)
      return;
    for (int32_t rank : stream.planner.ownRanks())
      if (!step.blocks.contains(rank))
        stream.planner.sendToRank(rank, message::Begun{name, step.number});
  }
}

bool StagerProtocol::mayBeCheckpoint(const std::string &stream) const {
  const StreamPlanner &planner = streams.at(stream).planner;
  return std::ranges::any_of(
      planner.newestPlan().services, [&](const PlannedService &planned) {
        return restartabilityOf(*planner.service(planned.key)) ==
               Restartable::Yes;
      });
}

void StagerProtocol::logInOrder(const BlockId &id, HeldBlock &held) {
  if (!mayBeCheckpoint(id.stream))
    return startLogging(id, held);
  uint64_t arrival = stepOf(id).arrival;
  std::multimap<uint64_t, HeldBlock *> earlierBlocks; // By arrival.
  // What is parked has been released, and so is in a log already.
  for (auto &[name, stream] : streams)
    for (uint64_t ordinal : stream.awake) {
      Step &step = stream.steps.at(ordinal);
      if (name == id.stream ? step.number >= id.step : step.arrival > arrival)
        break;
      auto earlier = step.blocks.find(id.rank);
      if (earlier == step.blocks.end() || step.isResting)
        continue;
      HeldBlock &block = earlier->second;
      if (block.logged || block.dropped())
        continue;
      // The end of that work brings another advance().
      if (block.state == HeldBlock::State::Busy)
        return;
      if (block.state == HeldBlock::State::Here)
        earlierBlocks.emplace(step.arrival, &block);
    }
  for (auto [order, earlier] : earlierBlocks)
    startLogging({earlier->block->stream, earlier->block->step, id.rank},
                 *earlier);
  startLogging(id, held);
}

bool StagerProtocol::mustWaitItsTurn(const OutputId &id) {
  const StreamPlanner &planner = streams.at(id.stream).planner;
  Restartable restartable = restartabilityOf(*planner.service(id.service));
  // No file is written until all stagers are ready, so one can hold it back,
  // and goes by one order.
  if (restartable == Restartable::No || planner.ownRanks().empty() ||
      planner.ownRanks().front() != 0)
    return false;
  Step &own = *findStep(id);
  own.followsHeldStep = false;
  // Several stagers can finish files in another order than they began them, so
  // what is sure to be a checkpoint takes no chances.
  auto isAhead = [&](const std::pair<const ServiceKey, Task> &task) {
    return restartable == Restartable::Yes && task.first != id.service
               ? task.second.isDone()
               : task.second.isUnderWay();
  };
  for (const auto &task : own.tasks)
    if (restartabilityOf(*planner.service(task.first)) < restartable &&
        !isAhead(task))
      return true;

  for (const auto &[name, stream] : streams) {
    auto first = std::ranges::find_if(stream.steps, [&](const auto &each) {
      return !each.second.isPlanned ||
             !std::ranges::all_of(each.second.tasks, isAhead);
    });
    if (first == stream.steps.end())
      continue;
    const auto &[ordinal, step] = *first;
    if (name == id.stream && ordinal < id.ordinal)
      return true;
    // What lacks a block was not written first by all ranks, or is in a log.
    bool isComing =
        ordinal < stream.wholeEnd && !step.hasLostBlock() &&
        (stream.stalls.empty() || ordinal < *stream.stalls.begin()) &&
        (step.isPlanned || !draining);
    if (name != id.stream && step.arrival < own.arrival && isComing &&
        (restartable == Restartable::Yes ||
         scheduler.priorityOf(name) >= scheduler.priorityOf(id.stream))) {
      own.followsHeldStep = scheduler.canHoldBack() || !step.isPlanned;
      return true;
    }
  }
  return false;
}

} // namespace ds
