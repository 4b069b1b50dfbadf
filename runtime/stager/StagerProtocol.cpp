#include "runtime/stager/StagerProtocol.h"

#include "runtime/format/Text.h"

#include <algorithm>

namespace ds {
namespace {

constexpr int maxPullAttempts = 3;
/// A stream's backlog is worked on this many steps at a time, so that the cost
/// of an event, and the number of mapped blocks, do not grow with it.
constexpr int maxStepsUnderWay = 64;

/// How long a stager with full memory waits for the others to catch up, before
/// it logs blocks: one of them may be waiting for it in turn.
constexpr Milliseconds crewPatience(250);
/// How long a waiting rank's block waits for blocks that a policy holds back,
/// before it is logged.
constexpr Milliseconds flushPatience(250);

} // namespace

StagerProtocol::StagerProtocol(note::RunBegan configured,
                               PullScheduler scheduler, Settings settings,
                               StagerEffects &effects)
    : configured(std::move(configured)), scheduler(std::move(scheduler)),
      timeout(settings.timeout), seat(settings.seat), effects(effects),
      reductions(seat, effects), joint(seat, settings.writers, effects),
      memory{settings.memoryBytes} {}

bool StagerProtocol::HeldBlock::isDoneWith(const Service &service) const {
  return dropped() || block->outputOf(service) ||
         (state != State::Busy && tried.contains(service.key));
}

template <class Self, class Visit>
void StagerProtocol::forEachBlock(Self &self, Visit visit) {
  for (auto &[name, stream] : self.streams)
    for (auto &[ordinal, step] : stream.steps)
      for (auto &[rank, held] : step.blocks)
        visit(step, held);
}

StagerProtocol::Stream &StagerProtocol::streamNamed(const std::string &name) {
  if (!streams.contains(name))
    streams.emplace(
        name,
        Stream{{name, servicesOf(name, configured.services, configured.sync),
                timeout, seat, effects}});
  return streams.at(name);
}

StagerProtocol::Step &StagerProtocol::stepOf(const std::string &stream,
                                             uint64_t ordinal) {
  return streams.at(stream).steps.at(ordinal);
}

ServiceRef StagerProtocol::findService(const std::string &name) const {
  for (const auto &[streamName, stream] : streams)
    if (ServiceRef service = stream.planner.newest(name))
      return service;
  for (const Service &service : configured.services)
    if (service.key.name == name)
      return std::make_shared<Service>(service);
  return nullptr;
}

std::map<std::string, Plan> StagerProtocol::newestPlans() const {
  std::map<std::string, Plan> plans;
  for (const Service &service : configured.services)
    plans[service.input].services.push_back(PlannedService::of(service, 0));
  for (const auto &[name, stream] : streams)
    plans[name] = stream.planner.newestPlan();
  return plans;
}

bool StagerProtocol::idle() const {
  return inFlight == 0 && joint.idle() &&
         std::ranges::none_of(streams, [](const auto &each) {
           return each.second.planner.hasRequests();
         });
}

std::vector<std::string> StagerProtocol::knownStreams() const {
  std::set<std::string> names;
  for (const auto &[name, stream] : streams)
    if (stream.planner.ranks() > 0)
      names.insert(name);
  for (const Service &service : configured.services)
    names.insert(service.input);
  return {names.begin(), names.end()};
}

bool StagerProtocol::hasOffersFrom(PeerId tap) const {
  bool found = false;
  forEachBlock(*this, [&](const Step &, const HeldBlock &held) {
    found |= held.tap == tap && held.state <= HeldBlock::State::Pulling;
  });
  return found;
}

std::vector<note::Published> StagerProtocol::unfinished() const {
  std::vector<note::Published> owed;
  for (const auto &[name, stream] : streams)
    for (const auto &[ordinal, step] : stream.steps)
      for (const auto &[service, task] : step.tasks)
        if (task.duty == Duty::Owed && !task.isDone())
          owed.push_back(
              {.service = service, .step = step.number, .unfinished = true});
  return owed;
}

// Events from taps.

void StagerProtocol::open(PeerId tap, int32_t rank, int32_t ranks,
                          const std::string &stream) {
  if (ServiceRef namesake = findService(stream);
      namesake && namesake->input != stream && !streams.contains(stream))
    return effects.send(
        tap, message::Opened{stream, "the stream " + quote(stream) +
                                         " has the name of a service"});
  Stream &state = streamNamed(stream);
  if (ranks != state.planner.ranks() && !state.planner.hasTaps())
    forgetHistory(state, /*all=*/true);
  state.planner.join(tap, rank, ranks, state.steps.empty());
}

void StagerProtocol::offer(PeerId tap, message::Offer offered) {
  if (draining)
    return;
  const Block &block = offered.block;
  auto stream = streams.find(block.stream);
  if (stream == streams.end() ||
      !stream->second.planner.noteOffer(tap, block)) {
    effects.warn(block.describe() + ", came out of turn");
    return effects.disconnect(tap);
  }

  // Outputs are matched by ordinal, so nothing more of this stream would be.
  // Recovery matches by step.
  if (auto step = stream->second.steps.find(block.ordinal);
      step != stream->second.steps.end() && step->second.number != block.step) {
    crew::Stall stall{block.stream, block.ordinal,
                      block.describe() +
                          ", came where another rank wrote step " +
                          std::to_string(step->second.number) +
                          "; every rank must begin and end every step"};
    if (!seat.isAlone())
      effects.tell(0, stall);
    return handle(stall);
  }

  auto [entry, isFirst] = stream->second.steps.try_emplace(block.ordinal);
  Step &step = entry->second;
  if (isFirst)
    step = {block.step, ++lastArrival};
  stream->second.parked.erase(block.ordinal);
  stream->second.awake.insert(block.ordinal);
  if (auto name = isFirst ? scheduler.missingAttribute(block) : std::nullopt)
    effects.warn("the schedule is ordered by " + quote(*name) +
                 ", but a block of " + quote(block.stream) +
                 " has no such attribute, and so goes last");
  HeldBlock &held = step.blocks[block.rank];
  held.tap = tap;
  held.location = std::move(offered.location);
  held.released = !std::holds_alternative<message::InMemory>(held.location);
  held.logged = std::holds_alternative<message::InLog>(held.location);
  held.loggedBytes = held.logged ? block.sizeBytes() : 0;
  held.record = {.rank = block.rank,
                 .times = block.times,
                 .inputBytes = block.inputBytes,
                 .sentBytes = block.sizeBytes(),
                 .hadRaw = block.raw() != nullptr};
  justOffered.push_back(&held);
  held.isSample = block.raw() && block.rank == stream->second.rankToSample;
  if (held.isSample)
    stream->second.rankToSample.reset();
  held.block = std::make_shared<Block>(std::move(offered.block));
  if (held.dropped())
    held.state = HeldBlock::State::Here;
}

void StagerProtocol::waiting(PeerId tap) {
  for (auto &[name, stream] : streams)
    for (uint64_t ordinal : stream.awake)
      for (auto &[rank, held] : stream.steps.at(ordinal).blocks)
        held.urgent |= held.tap == tap;
}

void StagerProtocol::promise(PeerId tap, const message::Promise &promised) {
  if (streams.contains(promised.stream))
    streams.at(promised.stream).planner.notePromise(tap, promised);
}

void StagerProtocol::tapLeft(PeerId tap, bool saidGoodbye) {
  for (auto &[name, stream] : streams)
    stream.planner.leave(tap, saidGoodbye);
  forecasts.erase(tap);
  // If it died, ours is the only copy of its blocks.
  waiting(tap);
}

// Answers to effects.

void StagerProtocol::charge(HeldBlock &held) {
  bool holdsRecords = held.state != HeldBlock::State::Offered &&
                      held.state != HeldBlock::State::Lost;
  memory.usedBytes -= held.chargedBytes;
  // What lies in a log is only mapped, and the system can take it back.
  held.chargedBytes =
      holdsRecords ? held.block->sizeBytes() - held.loggedBytes : 0;
  memory.usedBytes += held.chargedBytes;
}

void StagerProtocol::replace(HeldBlock &held, BlockRef block) {
  held.block = std::move(block);
  held.state = HeldBlock::State::Here;
  charge(held);
}

/// The tap still has the block, and logs it once it is cut off. Recovery will
/// finish the step.
void StagerProtocol::giveUp(HeldBlock &held, const Error &why) {
  Block description = *held.block;
  for (Part &part : description.parts)
    part.memory = nullptr;
  held.block = std::make_shared<Block>(std::move(description));
  held.state = HeldBlock::State::Lost;
  charge(held);
  effects.warn("cannot take " + held.block->describe() + ": " + why.message);
  effects.disconnect(held.tap);
  if (!seat.isAlone())
    effects.tell(0, crew::Stall{held.block->stream, held.block->ordinal});
}

void StagerProtocol::pulled(const BlockId &id, Expected<BlockRef> block) {
  --inFlight;

  HeldBlock &held = stepOf(id.stream, id.ordinal).blocks.at(id.rank);
  if (block)
    return replace(held, *block);
  if (++held.failedPulls == maxPullAttempts)
    return giveUp(held, block.error());
  held.state = HeldBlock::State::Offered;
  held.allowed = {};
  held.landedBytes = 0;
  charge(held);
}

void StagerProtocol::applied(const BlockId &id, Block block) {
  --inFlight;
  applying = false;
  Step &step = stepOf(id.stream, id.ordinal);
  HeldBlock &held = step.blocks.at(id.rank);
  bool needsRaw = held.logged || held.isSample;
  for (const auto &[key, task] : step.tasks) {
    needsRaw |= task.isHeldFor(id.rank);
    if (!task.isOwedBy(id.rank) || task.isDone())
      continue;
    const Service &service = *streams.at(id.stream).planner.service(key);
    bool done = block.outputOf(service);
    step.mustKeep |= !done && held.tried.contains(key);
    needsRaw |= !done || service.storesWhole();
    if (const Part *head = block.headOf(service); head && done && !held.logged)
      block.parts.erase(block.parts.begin() + (head - block.parts.data()));
  }
  if (!needsRaw)
    std::erase_if(block.parts, std::mem_fn(&Part::isRaw));
  replace(held, std::make_shared<Block>(std::move(block)));
}

void StagerProtocol::logged(const BlockId &id, Expected<BlockRef> block) {
  --inFlight;
  HeldBlock &held = stepOf(id.stream, id.ordinal).blocks.at(id.rank);
  if (!block)
    return giveUp(held, block.error());
  held.logged = true;
  held.loggedBytes = (*block)->sizeBytes();
  replace(held, *block);
}

void StagerProtocol::specialized(const OutputId &id, ParamSet params) {
  --inFlight;
  noteSpecialized(id, std::move(params));
}

void StagerProtocol::noteSpecialized(const OutputId &id, ParamSet params) {
  if (Step *step = findStep(id)) {
    Task &task = step->tasks.at(id.service);
    task.progress = Progress::Specialized;
    task.nextParams = params;
  }
  streams.at(id.stream).planner.noteSpecialized(id.service, std::move(params));
}

void StagerProtocol::published(const OutputId &id, bool succeeded) {
  --inFlight;
  Step &step = stepOf(id.stream, id.ordinal);
  step.tasks.at(id.service).progress = Progress::Published;
  step.mustKeep |= !succeeded;
}

// Starting work.

void StagerProtocol::advance(Instant now) {
  needsMemory = awaitsCrew = false;
  advancedAt = now;
  for (HeldBlock *held : std::exchange(justOffered, {}))
    held->record.offered = now;
  Offers offers{now};
  uint64_t usedBefore = memory.usedBytes;
  for (auto &[name, stream] : streams) {
    stream.planner.advance(now);
    advanceStream(name, stream, offers);
  }
  startPulls(offers);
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

void StagerProtocol::planTasks(const StreamPlanner &planner, uint64_t ordinal,
                               Step &step) {
  if (!step.isPlanned && planner.isPlanned(ordinal)) {
    step.isPlanned = true;
    for (const PlannedService &planned : planner.planAt(ordinal).services) {
      const Selection &selection = planned.selection;
      Duty duty = selection.dutyFor(ordinal, step.number);
      step.tasks[planned.key] = {.duty = duty,
                                 .ranks = selection.ranks,
                                 .wasHeld = duty == Duty::Held};
      if (duty == Duty::Held)
        step.history = std::max(step.history, selection.history);
    }
  }
  for (auto &[key, task] : step.tasks)
    if (task.duty == Duty::Held && planner.isWoken(key.name, ordinal)) {
      task.duty = Duty::Owed;
      step.isResting = false;
    }
}

bool StagerProtocol::awaitsScheduler(const Step &step) const {
  auto isHeld = [](const auto &each) {
    return each.second.state <= HeldBlock::State::Pulling &&
           !each.second.urgent;
  };
  auto awaitsOthers = [](const auto &each) {
    return each.second.progress == Progress::Ready ||
           each.second.progress == Progress::Specializing;
  };
  return scheduler.canHoldBack() &&
         (std::ranges::any_of(step.blocks, isHeld) ||
          (!seat.isAlone() && std::ranges::any_of(step.tasks, awaitsOthers)));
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
  for (auto entry = stream.awake.begin();
       entry != stream.awake.end() && underWay < maxStepsUnderWay;) {
    uint64_t ordinal = *entry;
    Step &step = stream.steps.at(ordinal);
    stalled |= !stream.parked.empty() && *stream.parked.begin() < ordinal;
    planTasks(stream.planner, ordinal, step);
    if (step.isResting) {
      ++entry;
      continue;
    }
    bool whole = isWhole(name, stream, ordinal);
    stalled |= !whole || !step.isPlanned || ordinal >= stream.stalledFrom ||
               std::ranges::any_of(step.blocks, [](const auto &block) {
                 return block.second.state == HeldBlock::State::Lost;
               });
    isHeldBack |= awaitsScheduler(step);
    StepView view{name,    stream.planner, ordinal,   step,
                  stalled, whole,          isHeldBack};
    if (step.isPlanned)
      for (const PlannedService &planned :
           stream.planner.planAt(ordinal).services)
        advanceService(view, planned);
    listOffers(stream, step, offers);
    for (auto &[rank, held] : step.blocks)
      advanceBlock(view, rank, held);
    bool finished = finish(view);
    underWay += !finished && !stalled && !step.isResting;
    bool parks = !finished && canBeParked(view);
    if (parks)
      stream.parked.insert(ordinal);
    if (finished)
      stream.steps.erase(ordinal);
    entry = finished || parks ? stream.awake.erase(entry) : std::next(entry);
  }
  if (!stream.planner.isSwitching())
    forgetHistory(stream, /*all=*/false);
  stream.planner.forgetBefore(stream.steps.empty()
                                  ? stream.planner.offeredEnd()
                                  : stream.steps.begin()->first);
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
  if (!toSpecialize && !isCleared && !seat.isAlone()) {
    progress = Progress::Ready;
    awaitsCrew = true;
    return effects.tell(seat.own,
                        crew::Report{crew::Round::Ready, id, view.step.number,
                                     int32_t(view.step.blocks.size())});
  }
  ServiceStep step{.service = service,
                   .step = view.step.number,
                   .params = *params,
                   .nextParams = task.nextParams,
                   .placement = task.wasHeld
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

  BlockId id{view.name, view.ordinal, rank};
  std::vector<OwedService> owed;
  for (const PlannedService &planned :
       view.planner.planAt(view.ordinal).services) {
    const ServiceRef &service = view.planner.service(planned.key);
    const ParamSet *params = view.planner.paramsAt(planned, view.ordinal);
    if (!view.step.isPlanned || !params || held.isDoneWith(*service))
      continue;
    if (const Task &task = view.step.tasks.at(planned.key);
        task.isOwedBy(rank) && !task.isDone())
      owed.push_back({service, *params});
  }
  if (owed.empty()) {
    bool waitsInVain = false;
    if (view.isHeldBack && held.urgent && !held.released && !draining) {
      held.heldBackSince = held.heldBackSince.value_or(advancedAt);
      waitsInVain = advancedAt >= *held.heldBackSince + flushPatience;
    }
    if (!held.logged && (view.step.mustKeep || waitsInVain ||
                         (view.stalled && (held.urgent || draining))))
      startLogging(id, held);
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
  startLogging({block.stream, block.ordinal, block.rank}, *victim);
}

} // namespace ds
