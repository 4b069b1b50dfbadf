// The part of StagerProtocol that starts whatever work has become possible.

#include "runtime/stager/protocol/StagerProtocol.h"

#include <algorithm>

namespace ds {
namespace {

/// A stream's backlog is worked on this many steps at a time, so that the cost
/// of an event, and the number of mapped blocks, do not grow with it.
constexpr int maxStepsUnderWay = 64;

/// How long a stager with full memory waits for the others to catch up, before
/// it logs blocks: one of them may be waiting for it in turn.
constexpr Milliseconds crewPatience(250);
/// How long a waiting rank's block waits for blocks that a policy or a switch
/// holds back, before it is logged.
constexpr Milliseconds flushPatience(250);

} // namespace

void StagerProtocol::advance(Instant now) {
  needsMemory = awaitsCrew = false;
  checkpointsWaiting.clear();
  flushRetryAt = Instant::max();
  uptime += std::min<Clock::duration>(now - std::exchange(advancedAt, now),
                                      timeout / 4);
  for (HeldBlock *held : std::exchange(justOffered, {}))
    held->record.offered = now;
  Offers offers{now};
  uint64_t usedBefore = memory.usedBytes;
  for (auto &[name, stream] : streams) {
    if (draining)
      stream.planner.stopRetrying();
    reportOffered(name, stream);
    announceOutputs(name, stream);
    if (auto first = stream.planner.takeFirstOutput()) {
      ++inFlight;
      effects.inherit(name, *first);
    }
    stream.planner.advance(now);
    callOverdue(name, stream);
    advanceStream(name, stream, offers);
  }
  holdBackCheckpoints(offers);
  startPulls(offers);
  hasMoreToStart = !std::ranges::all_of(
      checkpointsWaiting,
      std::bind_front(&StagerProtocol::mustWaitItsTurn, this));
  if (hasMoreToStart)
    schedulerRetryAt = now;
  // Work under way may free memory without a log.
  if (!needsMemory || inFlight > 0)
    return;
  if (memory.usedBytes < usedBefore)
    schedulerRetryAt = now;
  else
    relieveMemory(now);
}

void StagerProtocol::relieveMemory(Instant now) {
  if (awaitsCrew && !draining) {
    starvedSince = starvedSince.value_or(now);
    if (Instant due = *starvedSince + crewPatience; now < due) {
      schedulerRetryAt = std::min(schedulerRetryAt, due);
      return;
    }
  }
  evict();
}

void StagerProtocol::planTasks(const std::string &name,
                               const StreamPlanner &planner, uint64_t ordinal,
                               Step &step) {
  if (!step.isPlanned && planner.isPlanned(ordinal, step.number)) {
    step.isPlanned = true;
    step.mustKeep |= step.wasOverdue =
        leftOver.overdue.contains({name, step.number});
    const Plan &plan = planner.planAt(ordinal);
    for (const PlannedService &planned : plan.services) {
      const Selection &selection = planned.selection;
      Duty duty = plan.dutyOf(planned, ordinal, step.number);
      step.tasks[planned.key] = {.duty = duty,
                                 .ranks = selection.ranks,
                                 .wasHeld = duty == Duty::Held};
      recallTask(planner, {name, ordinal, planned.key}, step.number,
                 step.tasks[planned.key]);
      if (duty == Duty::Held)
        step.history = std::max(step.history, selection.history);
    }
  }
  for (auto &[key, task] : step.tasks)
    if (task.duty == Duty::Held && planner.isWoken(key.name, ordinal)) {
      task.duty = Duty::Owed;
      // No log has it, and its loss must not pass unseen.
      effects.record(note::Published{
          .service = key, .step = step.number, .unfinished = true});
      step.isResting = false;
    }
}

bool StagerProtocol::mayBeHeldBack(const Step &step, bool isSwitching) const {
  auto isHeld = [](const auto &each) {
    return each.second.state <= HeldBlock::State::Pulling &&
           !each.second.urgent;
  };
  auto awaitsOthers = [](const auto &each) {
    return each.second.progress == Progress::Ready ||
           each.second.progress == Progress::Specializing;
  };
  if (step.followsHeldStep ||
      (scheduler.canHoldBack() && std::ranges::any_of(step.blocks, isHeld)))
    return true;
  // Another stager may have promised a switch not to touch this step yet.
  return (scheduler.canHoldBack() || isSwitching) && !seat.isAlone() &&
         std::ranges::any_of(step.tasks, awaitsOthers);
}

bool StagerProtocol::canBeParked(const StepView &view) {
  return !view.isWhole && !view.planner.ownRanks().empty() &&
         std::ranges::all_of(view.step.blocks, [](const auto &each) {
           return each.second.released &&
                  each.second.state == HeldBlock::State::Here;
         });
}

void StagerProtocol::advanceStream(const std::string &name, Stream &stream,
                                   Offers &offers) {
  bool stalled = false, isHeldBack = false;
  int underWay = 0;
  auto entry = stream.awake.begin();
  while (entry != stream.awake.end() && underWay < maxStepsUnderWay) {
    uint64_t ordinal = *entry;
    Step &step = stream.steps.at(ordinal);
    stalled |= !stream.parked.empty() && *stream.parked.begin() < ordinal;
    planTasks(name, stream.planner, ordinal, step);
    if (step.isResting) {
      // History that was evicted lives on in its mapping, and needs no log.
      if (std::ranges::all_of(step.blocks, [](const auto &each) {
            return each.second.state == HeldBlock::State::Here;
          }))
        letGo(step);
      ++entry;
      continue;
    }
    bool whole = ordinal < stream.wholeEnd;
    stalled |= !whole || !step.isPlanned ||
               (!stream.stalls.empty() && ordinal >= *stream.stalls.begin()) ||
               step.hasLostBlock();
    StepView view{name, stream.planner, ordinal, step, stalled, whole};
    if (step.isPlanned)
      for (const PlannedService &planned :
           stream.planner.planAt(ordinal).services)
        advanceService(view, planned);
    view.isHeldBack = isHeldBack |=
        mayBeHeldBack(step, stream.planner.isSwitching());
    listOffers(stream, step, offers);
    for (auto &[rank, held] : step.blocks)
      advanceBlock(view, rank, held);
    bool finished = finish(view);
    underWay += !finished && !stalled && !step.isResting;
    bool parks = !finished && canBeParked(view);
    if (parks)
      stream.parked.insert(ordinal);
    if (finished)
      stream.retire(ordinal);
    entry = finished || parks ? stream.awake.erase(entry) : std::next(entry);
  }
  // The first step of the backlog stands for the rest.
  if (entry != stream.awake.end())
    for (const auto &[rank, held] : stream.steps.at(*entry).blocks)
      if (held.state <= HeldBlock::State::Pulling)
        offers.noteRisk(stream.steps.at(*entry), held);
  if (!stream.planner.isSwitching())
    forgetHistory(stream, /*all=*/false);
  noteSettled(name, stream);
}

void StagerProtocol::advanceService(const StepView &view,
                                    const PlannedService &planned) {
  Task &task = view.step.tasks.at(planned.key);
  Progress &progress = task.progress;
  const ServiceRef &service = view.planner.service(planned.key);
  const ParamSet *params = view.planner.paramsAt(planned, view.ordinal);
  awaitsCrew |= progress == Progress::Ready;
  if (!params || !view.isWhole)
    return;
  if (progress == Progress::Waiting && !service->specializes)
    progress = Progress::Specialized;
  if (task.isDone()) {
    task.publishedAt = task.publishedAt.value_or(advancedAt);
    return;
  }

  // `specialize` needs only the features, which came with the offers.
  bool toSpecialize =
      progress == Progress::Waiting &&
      view.planner.nextToSpecialize(planned.key) == view.ordinal;
  bool isCleared = progress == Progress::Cleared;
  if (!toSpecialize && !isCleared && progress != Progress::Specialized)
    return;
  auto isLost = [](const HeldBlock &held) {
    return held.state == HeldBlock::State::Lost;
  };
  // Stagers hear at different times that a step has been woken.
  auto takesPart = [&](int32_t rank) {
    return task.isOwedBy(rank) && !(toSpecialize && task.wasHeld);
  };
  // Once cleared, the others wait for this stager with their blocks in use.
  for (const auto &[rank, held] : view.step.blocks)
    if (takesPart(rank) && !(isCleared && isLost(held)) &&
        (!held.isDoneWith(*service) ||
         (!toSpecialize && held.state != HeldBlock::State::Here)))
      return;

  OutputId id{view.name, view.ordinal, planned.key};
  if (!toSpecialize && !isCleared && mustWaitItsTurn(id))
    return checkpointsWaiting.push_back(id);
  if (!toSpecialize && !isCleared && !seat.isAlone()) {
    progress = Progress::Ready;
    awaitsCrew = true;
    return effects.tell(seat.own,
                        crew::Report{crew::Round::Ready, id, view.step.number,
                                     int32_t(view.step.blocks.size())});
  }
  bool cannotSplit =
      planned.headOperators > 0 &&
      std::ranges::any_of(view.step.blocks, [](const auto &each) {
        return each.second.hasGrids;
      });
  ServiceStep step{.service = service,
                   .step = view.step.number,
                   .params = *params,
                   .nextParams = task.nextParams,
                   .placement = task.wasHeld || cannotSplit
                                    ? "stager"
                                    : planned.placeOf(*service).render()};
  for (const auto &[rank, held] : view.step.blocks) {
    view.step.mustKeep |= isCleared && isLost(held);
    if (takesPart(rank))
      step.add(rank, isCleared && isLost(held) ? nullptr : held.block);
    else
      step.ranksLeftOut.push_back(rank);
  }
  progress = toSpecialize ? Progress::Specializing : Progress::Publishing;
  if (toSpecialize && !seat.isAlone())
    return joint.specialize(id, step);
  ++inFlight;
  if (toSpecialize)
    effects.specialize(id, std::move(step),
                       view.planner.paramsToSpecialize(planned.key));
  else if (seat.isAlone())
    effects.publish(id, std::move(step));
  else
    joint.publish(id, std::move(step), view.step.mustKeep);
}

void StagerProtocol::advanceBlock(const StepView &view, int32_t rank,
                                  HeldBlock &held) {
  if (held.state == HeldBlock::State::Lost && hasRunOut(held.lostAt) &&
      mayGoWithout(view.planner, rank))
    goWithout(view.step, held, *held.block);
  if (held.state != HeldBlock::State::Here)
    return;
  if (held.record.landed == Instant())
    held.record.landed = advancedAt;
  if (auto since = std::exchange(held.filteringSince, std::nullopt))
    held.record.filtering += advancedAt - *since;
  if (held.dropped())
    return;
  // A file that is being written may be reading the tap's own memory.
  if (held.logged &&
      std::ranges::none_of(view.step.tasks, [](const auto &each) {
        return each.second.progress == Progress::Publishing;
      }))
    release(held);

  BlockId id{view.name, view.step.number, rank};
  std::vector<OwedService> owed;
  for (const PlannedService &planned :
       view.planner.planAt(view.ordinal).services) {
    const ServiceRef &service = view.planner.service(planned.key);
    const ParamSet *params = view.planner.paramsAt(planned, view.ordinal);
    // Its step may yet turn out to be a later output, with other params.
    if (!view.step.isPlanned || !params || held.isDoneWith(*service) ||
        (!held.skipped && !view.isWhole))
      continue;
    if (const Task &task = view.step.tasks.at(planned.key);
        task.isOwedBy(rank) && !task.isDone())
      owed.push_back({service, *params});
  }
  if (owed.empty()) {
    bool waitsInVain = false;
    if (view.isHeldBack && held.urgent && !held.released && !draining) {
      held.heldBackSince = held.heldBackSince.value_or(advancedAt);
      Instant due = *held.heldBackSince + flushPatience;
      waitsInVain = advancedAt >= due;
      if (!waitsInVain)
        flushRetryAt = std::min(flushRetryAt, due);
    }
    if (!held.logged && (view.step.mustKeep || waitsInVain ||
                         (view.stalled && (held.urgent || draining))))
      logInOrder(id, held);
    return;
  }
  // A block in a log has not been through the memory check.
  if (held.chargedBytes == 0 && memory.usedBytes > memory.memoryBytes) {
    needsMemory = true;
  } else if (!applying) {
    for (const OwedService &each : owed)
      held.tried.insert(each.service->key);
    held.state = HeldBlock::State::Busy;
    applying = true;
    held.filteringSince = advancedAt;
    ++inFlight;
    effects.apply(id, held.block, std::move(owed));
  }
}

void StagerProtocol::startLogging(const BlockId &id, HeldBlock &held) {
  blocksInOwnLog += !std::exchange(held.inOwnLog, true);
  held.state = HeldBlock::State::Busy;
  ++inFlight;
  effects.log(id, held.block);
}

void StagerProtocol::release(HeldBlock &held) {
  if (!std::exchange(held.released, true))
    effects.send(held.tap,
                 message::Release{held.block->stream, held.block->ordinal});
}

/// Lets go of a step if nothing more is to be done with it.
bool StagerProtocol::finish(const StepView &view) {
  Step &step = view.step;
  if (!step.isPlanned || !view.isWhole)
    return false;
  for (const auto &[key, task] : step.tasks)
    if (!task.isDone())
      return false;
  for (const auto &[rank, held] : step.blocks)
    if (held.state != HeldBlock::State::Here ||
        (step.mustKeep && !held.logged && !held.dropped()))
      return false;
  starvedSince.reset();
  measure(view);
  bool isBusy = false;
  for (auto &[rank, held] : step.blocks)
    isBusy |= startProfile(view, held) || startRetaining(view, held);
  if (isBusy)
    return false;
  letGo(step);
  step.isResting = std::ranges::any_of(step.tasks, [](const auto &each) {
    return each.second.duty == Duty::Held;
  });
  for (auto &[rank, held] : step.blocks)
    if (!step.isResting)
      memory.usedBytes -= held.chargedBytes;
  return !step.isResting;
}

/// Gives up the taps' and the logs' copies of a step's blocks.
void StagerProtocol::letGo(Step &step) {
  for (auto &[rank, held] : step.blocks) {
    release(held);
    held.logged = false;
    keepOwnLog |= step.mustKeep && held.inOwnLog;
    if (std::exchange(held.inOwnLog, false) && --blocksInOwnLog == 0)
      effects.closeLog(std::exchange(keepOwnLog, false));
  }
  step.mustKeep = false;
}

/// Logs the block that will be needed last.
void StagerProtocol::evict() {
  HeldBlock *victim = nullptr;
  uint64_t newest = 0;
  forEachBlock(*this, [&](Step &step, HeldBlock &held) {
    if (held.chargedBytes > 0 && step.arrival >= newest) {
      newest = step.arrival;
      victim = &held;
    }
  });
  const Block &block = *victim->block;
  logInOrder({block.stream, block.step, block.rank}, *victim);
}

} // namespace ds
