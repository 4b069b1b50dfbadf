#include "runtime/stager/protocol/StagerProtocol.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

constexpr int maxPullAttempts = 3;

} // namespace

StagerProtocol::StagerProtocol(note::RunBegan configured,
                               PullScheduler scheduler, Settings settings,
                               StagerEffects &effects)
    : configured(std::move(configured)), scheduler(std::move(scheduler)),
      timeout(settings.timeout), rankTimeout(settings.rankTimeout),
      seat(settings.seat), effects(effects), reductions(seat, effects),
      joint(seat, settings.writers, effects), memory{settings.memoryBytes} {}

bool StagerProtocol::HeldBlock::isDoneWith(const Service &service) const {
  return dropped() || block->outputOf(service) ||
         (state != State::Busy && tried.contains(service.key));
}

bool StagerProtocol::Step::hasLostBlock() const {
  return std::ranges::any_of(blocks, [](const auto &each) {
    return each.second.state == HeldBlock::State::Lost;
  });
}

StagerProtocol::Stream &StagerProtocol::streamNamed(const std::string &name) {
  if (!streams.contains(name))
    streams.emplace(
        name,
        Stream{{name, servicesOf(name, configured.services, configured.sync),
                timeout, seat, effects, configured.follows}});
  return streams.at(name);
}

StagerProtocol::Step &StagerProtocol::stepOf(const BlockId &id) {
  Stream &stream = streams.at(id.stream);
  return stream.steps.at(stream.ordinals.at(id.step));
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
  return inFlight == 0 && !hasMoreToStart && joint.idle() &&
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
                          const message::Open &request) {
  const std::string &name = request.stream;
  if (ServiceRef namesake = findService(name);
      namesake && namesake->input != name && !streams.contains(name))
    return effects.send(
        tap, message::Opened{name, "the stream " + quote(name) +
                                       " has the name of a service"});
  Stream &stream = streamNamed(name);
  StreamPlanner &planner = stream.planner;
  if (ranks != planner.ranks() && !planner.hasTaps())
    forgetHistory(stream, /*all=*/true);
  StreamPlanner::Applicant applicant{tap, rank, ranks, request.progress,
                                     firstUnpulled(stream, rank)};
  if (auto refusal = planner.refusal(applicant, stream.steps.empty()))
    return effects.send(tap, *refusal);
  // A later stager must know that taps may be filtering.
  if (ranks != planner.ranks())
    effects.record(
        note::Settled{name, ranks, planner.offeredEnd(), planner.lastStep()});
  planner.join(applicant);
  // It needs time to offer what it has logged.
  stream.excusedAt = uptime;
}

void StagerProtocol::offer(PeerId tap, message::Offer offered) {
  using Turn = StreamPlanner::Turn;
  if (draining)
    return;
  const Block &block = offered.block;
  auto stream = streams.find(block.stream);
  Turn turn =
      stream == streams.end()
          ? Turn::Wrong
          : stream->second.planner.noteOffer(tap, block, offered.isInDoubt);
  bool inMemory = std::holds_alternative<message::InMemory>(offered.location);
  if (turn == Turn::Wrong || (turn == Turn::Again && inMemory)) {
    effects.warn(block.describe() + ", came out of turn");
    effects.disconnect(tap);
  } else if (turn == Turn::Again) {
    offerAgain(stream->second, tap, offered);
  } else if (turn == Turn::Next && block.step > stream->second.lastWholeStep) {
    recallBlock(stream->second, offered);
    admit(stream->second, tap, std::move(offered));
  } else if (inMemory) {
    effects.send(tap, message::TooLate{block.stream, block.ordinal});
  }
}

void StagerProtocol::admit(Stream &stream, PeerId tap, message::Offer offered) {
  const Block &block = offered.block;
  const std::string name = block.stream;
  const int32_t rank = block.rank;
  uint64_t ordinal = wakeStep(name, stream, block.step);
  Step &step = stream.steps.at(ordinal);
  bool isFirst = step.blocks.empty() && !block.parts.empty();
  if (auto name = isFirst ? scheduler.missingAttribute(block) : std::nullopt)
    effects.warn("the schedule is ordered by " + quote(*name) +
                 ", but a block of " + quote(block.stream) +
                 " has no such attribute, and so goes last");
  HeldBlock &held = step.blocks[block.rank];
  held.tap = tap;
  held.skipped =
      offered.isInDoubt ? std::nullopt : std::optional(offered.skipped);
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
  held.hasGrids = block.raw() && !block.raw()->domains.empty();
  held.isSample = block.raw() && block.rank == stream.rankToSample;
  if (held.isSample)
    stream.rankToSample.reset();
  held.block = std::make_shared<Block>(std::move(offered.block));
  if (held.dropped())
    held.state = HeldBlock::State::Here;
  noteSkips(name, stream, ordinal, rank);
  // At once, so that a crew hears of all streams' steps in the ranks' order.
  reportOffered(name, stream);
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

/// The tap still has the block. Once it is cut off it logs it, and comes back
/// to offer it again.
void StagerProtocol::giveUp(HeldBlock &held, const Error &why) {
  Block description = *held.block;
  for (Part &part : description.parts)
    part.memory = nullptr;
  held.block = std::make_shared<Block>(std::move(description));
  held.state = HeldBlock::State::Lost;
  held.lostAt = uptime;
  charge(held);
  if (held.fallback)
    return fallBack(held);
  effects.warn("cannot take " + held.block->describe() + ": " + why.message);
  effects.disconnect(held.tap);
  const std::string &stream = held.block->stream;
  if (!seat.isAlone())
    effects.tell(0, crew::Stall{stream, streams.at(stream).ordinals.at(
                                            held.block->step)});
}

void StagerProtocol::pulled(const BlockId &id, Expected<BlockRef> block) {
  --inFlight;

  HeldBlock &held = stepOf(id).blocks.at(id.rank);
  if (block)
    return replace(held, *block);
  if (++held.failedPulls == maxPullAttempts || held.fallback)
    return giveUp(held, block.error());
  held.state = HeldBlock::State::Offered;
  held.allowed = {};
  held.landedBytes = 0;
  charge(held);
}

void StagerProtocol::applied(const BlockId &id, Block block) {
  --inFlight;
  applying = false;
  Step &step = stepOf(id);
  HeldBlock &held = step.blocks.at(id.rank);
  bool needsRaw =
      held.logged || held.isSample || step.wasOverdue || !step.isPlanned;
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
  HeldBlock &held = stepOf(id).blocks.at(id.rank);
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
  Step &step = *findStep(id);
  step.tasks.at(id.service).progress = Progress::Published;
  step.mustKeep |= !succeeded;
}

void StagerProtocol::inherited(const std::string &stream,
                               Inheritance inheritance) {
  --inFlight;
  streams.at(stream).planner.inherit(std::move(inheritance));
}

} // namespace ds
