#include "runtime/stager/protocol/StepDriver.h"

#include "runtime/stager/protocol/StepMeasures.h"

#include <algorithm>

namespace ds {
namespace {

/// A stream's backlog is worked on this many steps at a time, so that the cost
/// of an event, and the number of mapped blocks, do not grow with it.
constexpr int maxStepsUnderWay = 64;

/// How long a stager with full memory waits for the others to catch up, before
/// it logs blocks: one of them may be waiting for it in turn.
constexpr Milliseconds groupPatience(250);
/// How long a waiting rank's block waits for blocks that a policy or a switch
/// holds back, before it is logged.
constexpr Milliseconds flushPatience(250);

} // namespace

void StepDriver::begin() {
  needsMemory = awaitsGroup = false;
  checkpointsWaiting.clear();
  flushRetryAt = Instant::max();
  usedBytesBefore = keeper.budget().usedBytes;
}

void StepDriver::end() {
  PullDecision decision = pulls.startPulls(streams);
  needsMemory |= decision.needsMemory;
  isCheckpointFree = !std::ranges::all_of(
      checkpointsWaiting,
      std::bind_front(&CheckpointOrder::mustWaitItsTurn, &checkpoints));
  schedulerRetryAt = isCheckpointFree ? context.now : decision.retryAt;
  // Work under way may free memory without a log.
  if (!needsMemory || context.inFlight > 0 || joint.isSpecializing())
    return;
  if (keeper.budget().usedBytes < usedBytesBefore)
    schedulerRetryAt = context.now;
  else
    relieveMemory();
}

void StepDriver::relieveMemory() {
  if (awaitsGroup && !context.draining) {
    starvedSince = starvedSince.value_or(context.now);
    if (Instant due = *starvedSince + groupPatience; context.now < due) {
      schedulerRetryAt = std::min(schedulerRetryAt, due);
      return;
    }
  }
  evict();
}

/// Logs the block that will be needed last.
void StepDriver::evict() {
  HeldBlock *victim = nullptr;
  uint64_t newest = 0;
  for (auto &[name, stream] : streams)
    for (auto &[ordinal, step] : stream.steps)
      for (auto &[rank, held] : step.blocks)
        if (held.chargedBytes > 0 && step.arrival >= newest) {
          newest = step.arrival;
          victim = &held;
        }
  checkpoints.logInOrder(*victim);
}

void StepDriver::planTasks(const StreamState &stream, uint64_t ordinal,
                           HeldStep &step) {
  const StreamPlanner &planner = stream.planner;
  if (!step.isPlanned && planner.isPlanned(ordinal, step.number)) {
    step.isPlanned = true;
    step.mustKeep |= step.wasOverdue =
        predecessor.wasOverdue(stream.name, step.number);
    const Plan &plan = planner.planAt(ordinal);
    for (const PlannedService &planned : plan.services) {
      const Selection &selection = planned.selection;
      Duty duty = plan.dutyOf(planned, ordinal, step.number);
      step.tasks[planned.key] = {.duty = duty,
                                 .ranks = selection.ranks,
                                 .wasHeld = duty == Duty::Held};
      predecessor.recallTask(planner, {stream.name, ordinal, planned.key},
                             step.number, step.tasks[planned.key]);
      if (duty == Duty::Held)
        step.history = std::max(step.history, selection.history);
    }
  }
  for (auto &[key, task] : step.tasks)
    if (task.duty == Duty::Held && planner.isWoken(key.name, ordinal)) {
      task.duty = Duty::Owed;
      // No log has it, and its loss must not pass unseen.
      context.effects.record(note::Published{
          .service = key, .step = step.number, .unfinished = true});
      step.isResting = false;
    }
}

bool StepDriver::mayBeHeldBack(const StepView &view) const {
  const HeldStep &step = view.step;
  auto isHeld = [](const auto &each) {
    return each.second.isYetToLand() && !each.second.urgent;
  };
  if (step.followsHeldStep || (pulls.scheduler.canHoldBack() &&
                               std::ranges::any_of(step.blocks, isHeld)))
    return true;
  // Another stager may have promised a switch not to touch this step yet.
  return (pulls.scheduler.canHoldBack() || view.planner.isSwitching()) &&
         !view.planner.hasEveryRank() &&
         (step.hasTask(TaskProgress::Ready) ||
          step.hasTask(TaskProgress::Specializing));
}

bool StepDriver::canBeParked(const StepView &view) {
  return !view.isWhole && !view.planner.ownRanks().empty() &&
         view.step.isAllHere() &&
         std::ranges::none_of(view.step.blocks, [](const auto &each) {
           return each.second.copies.inTap;
         });
}

void StepDriver::advanceStream(StreamState &stream) {
  bool stalled = false, isHeldBack = false;
  int underWay = 0;
  servicesBehind.clear();
  auto entry = stream.awake.begin();
  while (entry != stream.awake.end() && underWay < maxStepsUnderWay) {
    uint64_t ordinal = *entry;
    HeldStep &step = stream.steps.at(ordinal);
    stalled |= !stream.parked.empty() && *stream.parked.begin() < ordinal;
    planTasks(stream, ordinal, step);
    if (step.isResting) {
      // History that was evicted lives on in its mapping, and needs no log.
      if (step.isAllHere())
        keeper.letGo(step);
      ++entry;
      continue;
    }
    bool whole = ordinal < stream.wholeEnd;
    stalled |= !whole || !step.isPlanned ||
               (!stream.stalls.empty() && ordinal >= *stream.stalls.begin()) ||
               step.hasBlock(HeldBlock::State::Lost);
    StepView view{stream, stream.planner, ordinal, step, stalled, whole};
    if (step.isPlanned)
      for (const PlannedService &planned :
           stream.planner.planAt(ordinal).services)
        advanceService(view, planned);
    view.isHeldBack = isHeldBack |= mayBeHeldBack(view);
    pulls.add(stream, step);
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

  if (entry != stream.awake.end())
    pulls.addBacklog(stream.steps.at(*entry));
  if (!stream.planner.isSwitching())
    stream.forgetHistory(/*all=*/false);
  stream.raiseWatermark();
}

void StepDriver::advanceService(const StepView &view,
                                const PlannedService &planned) {
  ServiceTask &task = view.step.tasks.at(planned.key);
  TaskProgress &progress = task.progress;
  const ServiceRef &service = view.planner.service(planned.key);
  const ParamSet *params = view.planner.paramsAt(planned, view.ordinal);
  awaitsGroup |=
      progress == TaskProgress::Ready || progress == TaskProgress::Specializing;
  std::optional<ParamSet> trial =
      view.planner.trialParamsAt(planned, view.ordinal);
  // A restart's first output says from where it replaces the launch before. If
  // a later one came first, a window would be finished with that launch's sums.
  // And live readers get their steps in order.
  bool followsOutput =
      (service->program.reduction.window || service->storesInMemory) &&
      task.duty == Duty::Owed && !task.isDone() &&
      !servicesBehind.insert(planned.key.name).second;
  if ((!params && !trial) || !view.isWhole)
    return;
  if (progress == TaskProgress::Waiting && !service->specializes)
    progress = TaskProgress::Specialized;
  if (task.isDone()) {
    task.publishedAt = task.publishedAt.value_or(context.now);
    return;
  }

  // `specialize` needs only the features, which came with the offers.
  bool toSpecialize =
      progress == TaskProgress::Waiting &&
      view.planner.nextToSpecialize(planned.key) == view.ordinal;
  bool isCleared = progress == TaskProgress::Cleared;
  if (!toSpecialize && !isCleared && progress != TaskProgress::Specialized)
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
        (!(trial ? held.hasHadTrial(planned.key) : held.isDoneWith(*service)) ||
         (!toSpecialize && held.state != HeldBlock::State::Here)))
      return;

  OutputId id{view.stream.name, view.ordinal, planned.key};
  if (!toSpecialize && !isCleared) {
    if (followsOutput)
      return;
    if (checkpoints.mustWaitItsTurn(id))
      return checkpointsWaiting.push_back(id);
    progress = TaskProgress::Ready;
    awaitsGroup = true;
    return context.effects.tell(
        context.treeRank.own,
        stager_group::Contribution{stager_group::Round::Ready, id,
                                   view.step.number,
                                   int32_t(view.step.blocks.size())});
  }
  bool cannotSplit = planned.headOperators > 0 &&
                     !hasOneRecordSet(view.step.rawSchema.plainLayout(),
                                      service->program.group);
  ServiceStep step{.service = service,
                   .step = view.step.number,
                   .params = trial ? *trial : *params,
                   .nextParams = task.nextParams,
                   .placement = task.wasHeld || cannotSplit
                                    ? "stager"
                                    : planned.placeOf(*service).render(),
                   .every = planned.selection.every};
  for (auto &[rank, held] : view.step.blocks) {
    view.step.mustKeep |= isCleared && isLost(held);
    if (!takesPart(rank))
      step.ranksLeftOut.push_back(rank);
    else if (trial)
      step.add(rank, std::exchange(held.trials[planned.key], nullptr));
    else
      step.add(rank, isCleared && isLost(held) ? nullptr : held.block);
  }
  progress =
      toSpecialize ? TaskProgress::Specializing : TaskProgress::Publishing;
  awaitsGroup |= toSpecialize;
  if (toSpecialize)
    return joint.specialize(id, step);
  ++context.inFlight;
  joint.publish(id, std::move(step), view.step.mustKeep);
}

void StepDriver::advanceBlock(const StepView &view, int32_t rank,
                              HeldBlock &held) {
  failures.giveUpIfOverdue(view.planner, view.step, held);
  if (held.state != HeldBlock::State::Here)
    return;
  if (held.record.landed == Instant())
    held.record.landed = context.now;
  if (auto since = std::exchange(held.filteringSince, std::nullopt))
    held.record.filtering += context.now - *since;
  if (held.dropped())
    return;
  // A file that is being written may be reading the tap's own memory.
  if (held.copies.inLog && !view.step.hasTask(TaskProgress::Publishing))
    keeper.release(held);

  std::vector<OwedService> owed, trials;
  for (const PlannedService &planned :
       view.planner.planAt(view.ordinal).services) {
    const ServiceRef &service = view.planner.service(planned.key);
    const ParamSet *params = view.planner.paramsAt(planned, view.ordinal);
    // Its step may yet turn out to be a later output, with other params.
    if (!view.step.isPlanned || (!held.skipped && !view.isWhole))
      continue;
    const ServiceTask &task = view.step.tasks.at(planned.key);
    if (!task.isOwedBy(rank) || task.isDone())
      continue;
    if (params && !held.isDoneWith(*service))
      owed.push_back({service, *params});
    if (auto trial = view.planner.trialParamsAt(planned, view.ordinal);
        trial && view.isWhole && !task.wasHeld &&
        !held.hasHadTrial(planned.key))
      trials.push_back({service, std::move(*trial)});
  }
  if (owed.empty() && trials.empty()) {
    bool waitsInVain = false;
    if (view.isHeldBack && held.urgent && held.copies.inTap &&
        !context.draining) {
      held.heldBackSince = held.heldBackSince.value_or(context.now);
      Instant due = *held.heldBackSince + flushPatience;
      waitsInVain = context.now >= due;
      if (!waitsInVain)
        flushRetryAt = std::min(flushRetryAt, due);
    }
    if (!held.copies.inLog &&
        (view.step.mustKeep || waitsInVain ||
         (view.stalled && (held.urgent || context.draining))))
      checkpoints.logInOrder(held);
    return;
  }
  // A block in a log has not been through the memory check.
  if (held.chargedBytes == 0 &&
      keeper.budget().usedBytes > keeper.budget().memoryBytes) {
    needsMemory = true;
  } else if (!applying) {
    held.state = HeldBlock::State::Busy;
    applying = true;
    held.filteringSince = context.now;
    if (!trials.empty())
      return startTrials(held, trials);
    for (const OwedService &each : owed)
      held.tried.insert(each.service->key);
    context.effects.apply(held.block, std::move(owed),
                          context.awaiting([this, view, &held](Block done) {
                            applied(view.planner, view.step, held,
                                    std::move(done));
                          }));
  }
}

void StepDriver::startTrials(HeldBlock &held,
                             const std::vector<OwedService> &trials) {
  auto keepFeatures = [this, &held, trials](const Block &done) {
    applying = false;
    held.state = HeldBlock::State::Here;
    for (const OwedService &each : trials)
      held.trials[each.service->key] = onlyFeatures(done, *each.service);
  };
  context.effects.apply(held.block, trials, context.awaiting(keepFeatures));
}

void StepDriver::applied(const StreamPlanner &planner, HeldStep &step,
                         HeldBlock &held, Block block) {
  applying = false;
  bool needsRaw = held.copies.inLog ||
                  step.ranksToProfile.contains(block.rank) || step.wasOverdue ||
                  !step.isPlanned;
  for (const auto &[key, task] : step.tasks) {
    needsRaw |= task.isHeldFor(block.rank);
    if (!task.isOwedBy(block.rank) || task.isDone())
      continue;
    const Service &service = *planner.service(key);
    const Part *output = block.outputOf(service);
    bool done = output;
    step.mustKeep |= !done && held.tried.contains(key);
    // If every rank lacks the group, the step is kept in a log.
    needsRaw |= !done || service.storesWhole() || !output->lacksGroup.empty();
    if (const Part *head = block.headOf(service);
        head && done && !held.copies.inLog)
      block.parts.erase(block.parts.begin() + (head - block.parts.data()));
  }
  if (!needsRaw)
    std::erase_if(block.parts, std::mem_fn(&Part::isRaw));
  keeper.replace(held, std::make_shared<Block>(std::move(block)));
}

/// Lets go of a step if nothing more is to be done with it.
bool StepDriver::finish(const StepView &view) {
  HeldStep &step = view.step;
  if (!step.isPlanned || !view.isWhole)
    return false;
  for (const auto &[key, task] : step.tasks)
    if (!task.isDone())
      return false;
  for (const auto &[rank, held] : step.blocks)
    if (held.state != HeldBlock::State::Here ||
        (step.mustKeep && !held.copies.inLog && !held.dropped()))
      return false;
  starvedSince.reset();
  measure(view.stream, view.ordinal, step, context);
  bool isBusy = false;
  for (auto &[rank, held] : step.blocks)
    isBusy |= startProfile(view, held) || keeper.startRetaining(step, held);
  if (isBusy)
    return false;
  keeper.letGo(step);
  step.isResting = std::ranges::any_of(step.tasks, [](const auto &each) {
    return each.second.duty == Duty::Held;
  });
  if (!step.isResting)
    keeper.discharge(step);
  return !step.isResting;
}

bool StepDriver::startProfile(const StepView &view, HeldBlock &held) {
  if (!view.step.ranksToProfile.erase(held.block->rank) || context.draining ||
      !held.block->raw())
    return false;
  std::vector<OwedService> services;
  for (const PlannedService &planned :
       view.planner.planAt(view.ordinal).services)
    services.push_back({view.planner.service(planned.key),
                        *view.planner.paramsAt(planned, view.ordinal)});
  held.state = HeldBlock::State::Busy;
  auto profiled = [&held] { held.state = HeldBlock::State::Here; };
  context.effects.profile(held.block, std::move(services),
                          context.awaiting(profiled));
  return true;
}

} // namespace ds
