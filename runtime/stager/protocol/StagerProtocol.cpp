#include "runtime/stager/protocol/StagerProtocol.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

StagerProtocol::StagerProtocol(note::RunBegan configured,
                               PullScheduler scheduler, Settings settings,
                               StagerEffects &effects)
    : configured(std::move(configured)), timeout(settings.timeout),
      context{settings.treeRank, effects, settings.memory},
      keeper(context, settings.memoryBytes,
             std::bind_front(&StagerProtocol::noteLost, this)),
      pulls(std::move(scheduler), context, keeper),
      failures(context, keeper, timeout, settings.rankTimeout),
      reductions(settings.treeRank, effects),
      joint(settings.treeRank, settings.writers, effects, settings.memory),
      driver({context, streams, keeper, pulls, failures, predecessor, joint}) {}

StreamState &StagerProtocol::streamNamed(const std::string &name) {
  if (!streams.contains(name))
    streams.try_emplace(
        name, name,
        StreamPlanner(
            name, servicesOf(name, configured.services, configured.sync),
            timeout, context.treeRank, context.effects, configured.follows),
        context, keeper);
  return streams.at(name);
}

HeldStep *StagerProtocol::findStep(const OutputId &id) {
  std::map<uint64_t, HeldStep> &steps = streams.at(id.stream).steps;
  auto step = steps.find(id.ordinal);
  return step == steps.end() ? nullptr : &step->second;
}

void StagerProtocol::resume(const RunHistory &history,
                            const std::vector<message::Offer> &logged) {
  for (const auto &[name, settled] : history.settled)
    streamNamed(name);
  for (const auto &[name, plans] : history.plans)
    streamNamed(name);
  predecessor.resume(streams, history, logged);
}

void StagerProtocol::advance(Instant now) {
  context.uptime += std::min<Clock::duration>(
      now - std::exchange(context.now, now), timeout / 4);
  for (HeldBlock *held : std::exchange(justOffered, {}))
    held->record.offered = now;
  driver.begin();
  for (auto &[name, stream] : streams) {
    if (context.draining)
      stream.planner.stopRetrying();
    stream.reportOffered(reductions.recountsOf(name));
    stream.announceOutputs();
    if (auto first = stream.planner.takeFirstOutput())
      context.effects.inherit(name, *first,
                              context.awaiting(std::bind_front(
                                  &StreamPlanner::inherit, &stream.planner)));
    stream.planner.advance(now);
    failures.callOverdue(stream);
    driver.advanceStream(stream);
  }
  driver.end();
}

// Questions.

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
  return context.inFlight == 0 && !driver.hasMoreToStart() && joint.idle() &&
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

std::vector<LiveStream> StagerProtocol::liveStreams() const {
  std::vector<LiveStream> all;
  for (auto &[name, plan] : newestPlans()) {
    const StreamPlanner *planner =
        streams.contains(name) ? &streams.at(name).planner : nullptr;
    LiveStream &stream = all.emplace_back(
        LiveStream{name, planner ? planner->ranks() : 0, plan.edition});
    uint64_t next =
        std::max(plan.firstOrdinal, planner ? planner->offeredEnd() : 0);
    for (PlannedService &planned : plan.services) {
      ServiceRef service = planner ? planner->service(planned.key)
                                   : findService(planned.key.name);
      if (planner && service->specializes)
        planned.params = planner->paramsToSpecialize(planned.key);
      bool isPaused = planned.selection.pausedFrom <= next;
      stream.services.push_back({service, std::move(planned), isPaused});
    }
  }
  return all;
}

bool StagerProtocol::hasOffersFrom(PeerId tap) const {
  for (const auto &[name, stream] : streams)
    for (const auto &[ordinal, step] : stream.steps)
      for (const auto &[rank, held] : step.blocks)
        if (held.tap == tap && held.isYetToLand())
          return true;
  return false;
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

// Events from taps and commands.

void StagerProtocol::open(PeerId tap, int32_t rank, int32_t ranks,
                          const message::Open &request) {
  const std::string &name = request.stream;
  if (ServiceRef namesake = findService(name);
      namesake && namesake->input != name && !streams.contains(name))
    return context.effects.send(
        tap, message::Opened{name, "the stream " + quote(name) +
                                       " has the name of a service"});
  StreamState &stream = streamNamed(name);
  StreamPlanner &planner = stream.planner;
  if (ranks != planner.ranks() && !planner.hasTaps())
    stream.forgetHistory(/*all=*/true);
  StreamPlanner::Applicant applicant{tap, rank, ranks, request.progress,
                                     stream.firstUnpulled(rank)};
  if (auto refusal = planner.refusal(applicant, stream.steps.empty()))
    return context.effects.send(tap, *refusal);
  // A later stager must know that taps may be filtering.
  if (ranks != planner.ranks())
    context.effects.record(note::CommitWatermark{
        name, ranks, planner.offeredEnd(), planner.lastStep()});
  planner.join(applicant);
  // It needs time to offer what it has logged.
  stream.excusedAt = context.uptime;
}

void StagerProtocol::offer(PeerId tap, message::Offer offered) {
  using Turn = StreamPlanner::Turn;
  if (context.draining)
    return;
  const Block &block = offered.block;
  auto stream = streams.find(block.stream);
  Turn turn =
      stream == streams.end()
          ? Turn::Wrong
          : stream->second.planner.noteOffer(tap, block, offered.isInDoubt);
  bool inMemory = std::holds_alternative<message::InMemory>(offered.location);
  if (turn == Turn::Wrong || (turn == Turn::Again && inMemory)) {
    context.effects.warn(block.describe() + ", came out of turn");
    context.effects.disconnect(tap);
  } else if (turn == Turn::Again) {
    offerAgain(stream->second, tap, offered);
  } else if (turn == Turn::Next && block.step > stream->second.lastWholeStep) {
    predecessor.recallBlock(stream->second, offered);
    admit(stream->second, tap, std::move(offered));
  } else if (inMemory) {
    context.effects.send(tap, message::TooLate{block.stream, block.ordinal});
  }
}

void StagerProtocol::admit(StreamState &stream, PeerId tap,
                           message::Offer offered) {
  const Block &block = offered.block;

  const int32_t rank = block.rank;
  uint64_t ordinal = stream.wakeStep(block.step);
  HeldStep &step = stream.steps.at(ordinal);
  bool isFirst = step.blocks.empty() && !block.parts.empty();
  if (auto name =
          isFirst ? pulls.scheduler.missingAttribute(block) : std::nullopt)
    context.effects.warn("the schedule is ordered by " + quote(*name) +
                         ", but a block of " + quote(block.stream) +
                         " has no such attribute, and so goes last");
  HeldBlock &held = step.blocks[block.rank];
  held.tap = tap;
  held.skipped =
      offered.isInDoubt ? std::nullopt : std::optional(offered.skipped);
  held.location = std::move(offered.location);
  held.copies.inTap = std::holds_alternative<message::InMemory>(held.location);
  held.copies.inLog = std::holds_alternative<message::InLog>(held.location);
  held.copies.mappedBytes = held.copies.inLog ? block.sizeBytes() : 0;
  held.record = {.rank = block.rank,
                 .times = block.times,
                 .inputBytes = block.inputBytes,
                 .sentBytes = block.sizeBytes()};
  justOffered.push_back(&held);
  if (const Part *raw = block.raw();
      raw && raw->fields.size() > step.rawSchema.fields.size())
    step.rawSchema = *raw;
  if (block.raw() && rank == stream.rankToSample) {
    step.ranksToProfile.insert(rank);
    stream.rankToSample.reset();
  }
  held.block = std::make_shared<Block>(std::move(offered.block));
  if (held.dropped())
    held.state = HeldBlock::State::Here;
  stream.noteSkips(ordinal, rank);
  // At once, so that a stager group hears of all streams' steps in the ranks'
  // order.
  stream.reportOffered(reductions.recountsOf(stream.name));
}

void StagerProtocol::offerAgain(StreamState &stream, PeerId tap,
                                const message::Offer &offered) {
  const auto *logged = std::get_if<message::InLog>(&offered.location);
  const Block &block = offered.block;
  if (!logged || !stream.ordinals.contains(block.step))
    return;
  if (HeldStep &step = stream.stepNumbered(block.step);
      step.blocks.contains(block.rank))
    keeper.offerAgain(step.blocks.at(block.rank), tap, block, *logged);
}

void StagerProtocol::waiting(PeerId tap) {
  for (auto &[name, stream] : streams)
    for (uint64_t ordinal : stream.awake)
      for (auto &[rank, held] : stream.steps.at(ordinal).blocks)
        held.urgent |= held.tap == tap;
}

void StagerProtocol::vote(PeerId tap, const message::Vote &vote) {
  if (streams.contains(vote.stream))
    streams.at(vote.stream).planner.noteVote(tap, vote);
}

void StagerProtocol::tapLeft(PeerId tap, bool saidGoodbye) {
  for (auto &[name, stream] : streams)
    stream.planner.leave(tap, saidGoodbye);
  pulls.forecasts.erase(tap);
  // If it died, ours is the only copy of its blocks.
  waiting(tap);
}

void StagerProtocol::sample(const std::string &stream, int32_t rank) {
  streams.at(stream).rankToSample = rank;
  streams.at(stream).planner.sendToRank(rank, message::SendRaw{stream});
}

void StagerProtocol::noteLost(const Block &block) {
  if (const StreamState &stream = streams.at(block.stream);
      !stream.planner.hasEveryRank())
    context.effects.tell(
        0, stager_group::Stall{block.stream, stream.ordinals.at(block.step)});
}

// Messages from stagers.

void StagerProtocol::hear(stager_group::Message incoming) {
  std::visit(
      [this]<class Message>(Message &held) {
        if constexpr (stager_group::isBroadcast<Message>)
          for (uint32_t child : context.treeRank.children())
            context.effects.tell(child, held);
        if constexpr (stager_group::isOneOf<Message, stager_group::Prepare,
                                            stager_group::Vote,
                                            stager_group::Outcome>)
          streamNamed(held.stream).planner.hear(held);
        else if constexpr (requires { this->handle(held); })
          this->handle(held);
      },
      incoming);
}

void StagerProtocol::handle(stager_group::MemberCount &memberCount) {
  reductions.noteMemberCount(memberCount);
  StreamState &stream = streamNamed(memberCount.stream);
  if (memberCount.ranks != stream.planner.ranks() && !stream.planner.hasTaps())
    stream.forgetHistory(/*all=*/true);
  stream.planner.hear(memberCount);
  stream.awake.merge(stream.parked);
}

void StagerProtocol::handle(stager_group::Recount &recount) {
  if (!reductions.recount(recount))
    return;
  StreamState &stream = streamNamed(recount.stream);
  if (recount.step > stream.lastWholeStep &&
      stream.ordinals.upper_bound(recount.step) != stream.ordinals.end())
    stream.wakeStep(recount.step);
  stream.reportedEnd = stream.wholeEnd;
}

void StagerProtocol::handle(stager_group::Contribution &report) {
  std::optional<stager_group::Contribution> sum =
      reductions.add(std::move(report));
  if (!sum)
    return;
  if (sum->round == stager_group::Round::Offered ||
      sum->round == stager_group::Round::Ready)
    return context.effects.tell(
        0, stager_group::Reached{sum->round, sum->id, sum->step});
  const StreamPlanner &planner = streams.at(sum->id.stream).planner;
  ServiceKey key = sum->id.service;
  if (sum->round == stager_group::Round::Features)
    joint.specializeAll(*sum, planner.service(key),
                        planner.paramsToSpecialize(key));
  else
    joint.layOut(std::move(*sum), planner.service(key));
}

void StagerProtocol::handle(stager_group::Reached &reached) {
  const OutputId &id = reached.id;
  if (reached.round == stager_group::Round::Offered) {
    StreamState &stream = streams.at(id.stream);
    // Where ranks have skipped steps, a later output may match by chance.
    if (id.ordinal == stream.wholeEnd)
      stream.noteWhole(reached.step);
  } else if (reached.round == stager_group::Round::Outlines) {
    joint.outlineByRank(id);
  } else if (HeldStep *step = findStep(id)) {
    step->tasks.at(id.service).progress = TaskProgress::Cleared;
  }
}

void StagerProtocol::handle(stager_group::Stall &stall) {
  StreamState &stream = streamNamed(stall.stream);
  stream.stalls.insert(stall.ordinal);
  if (stall.cutOff.empty())
    return;
  if (context.treeRank.isLead())
    context.effects.warn(stall.cutOff + ". The ranks now write logs");
  stream.planner.close(stall.cutOff);
}

void StagerProtocol::handle(stager_group::Overdue &overdue) {
  StreamState &stream = streams.at(overdue.stream);
  stream.overdueSteps.insert(overdue.step);
  failures.excuseRanks(stream, overdue.step);
}

void StagerProtocol::handle(stager_group::RankStatus &rankStatus) {
  failures.hear(rankStatus);
  for (auto &[name, stream] : streams)
    stream.planner.hear(rankStatus);
}

void StagerProtocol::handle(stager_group::Specialized &result) {
  const OutputId &id = result.id;
  if (HeldStep *step = findStep(id)) {
    ServiceTask &task = step->tasks.at(id.service);
    task.progress = TrackState::in(result.params).awaitsArrivals
                        ? TaskProgress::Waiting
                        : TaskProgress::Specialized;
    task.nextParams = result.params;
  }
  streams.at(id.stream).planner.noteSpecialized(id.service,
                                                std::move(result.params));
}

void StagerProtocol::handle(stager_group::Published &result) {
  joint.notePublished(result);
  if (HeldStep *step = findStep(result.id);
      step && !step->tasks.at(result.id.service).isDone()) {
    --context.inFlight;
    step->tasks.at(result.id.service).progress = TaskProgress::Published;
    step->mustKeep |= result.mustKeep;
  }
}

} // namespace ds
