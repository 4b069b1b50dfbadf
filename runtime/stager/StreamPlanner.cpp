#include "runtime/stager/StreamPlanner.h"

#include "runtime/format/Text.h"

#include <algorithm>
#include <numeric>

namespace ds {
namespace {

PlannedService planFor(const Service &service, uint64_t firstOrdinal) {
  PlannedService planned{service.key, service.runsInTap(), service.params};
  planned.readsGhosts = service.reach > 0;
  if (service.specializes && service.lag > 0)
    planned.grantedFrom = firstOrdinal + service.lag;
  return planned;
}

} // namespace

StreamPlanner::StreamPlanner(std::string stream,
                             const std::vector<ServiceRef> &services,
                             Milliseconds timeout, Seat seat,
                             StagerEffects &effects)
    : stream(std::move(stream)), timeout(timeout), seat(seat),
      effects(effects) {
  Plan plan;
  for (const ServiceRef &service : services) {
    addVersion(service, 0);
    plan.services.push_back(planFor(*service, 0));
  }
  timeline.add(std::move(plan));
  announceKernels();
}

void StreamPlanner::addVersion(const ServiceRef &service,
                               uint64_t firstOrdinal) {
  versions[service->key] = {service, service->params, firstOrdinal};
}

ServiceRef StreamPlanner::current(const std::string &name) const {
  for (const PlannedService &planned : timeline.newest().services)
    if (planned.key.name == name)
      return service(planned.key);
  return nullptr;
}

const ParamSet *StreamPlanner::paramsAt(const PlannedService &planned,
                                        uint64_t ordinal) const {
  if (!planned.needsGrant(ordinal))
    return &planned.params;
  const std::map<uint64_t, ParamSet> &grants = versions.at(planned.key).grants;
  auto grant = grants.find(ordinal);
  return grant == grants.end() ? nullptr : &grant->second;
}

void StreamPlanner::broadcast(const message::Message &outgoing) {
  for (const auto &[tap, rank] : rankOfTap)
    effects.send(tap, outgoing);
}

void StreamPlanner::announceKernels() {
  TapServices wanted{timeline.newest().edition};
  for (const PlannedService &planned : timeline.newest().services)
    if (planned.inTap) {
      wanted.services.push_back(service(planned.key));
      wanted.params.push_back(latestParams(planned.key));
    }
  effects.wantKernels(stream, std::move(wanted));
}

std::optional<std::string> StreamPlanner::refusal(int32_t rank, int32_t ranks,
                                                  bool idle) const {
  if (ranks != rankCount && !(idle && rankOfTap.empty()))
    return "the stream " + quote(stream) + " is being written by " +
           plural(rankCount, "rank") + ", not " + std::to_string(ranks);
  if (members.contains(rank) && members.at(rank).tap != 0)
    return "another process has the stream " + quote(stream) +
           " open as rank " + std::to_string(rank);
  return std::nullopt;
}

void StreamPlanner::startOver(int32_t ranks) {
  rankCount = ranks;
  members.clear();
  newcomer = {.nextOrdinal = offered, .lastStep = lastOfferedStep};
  rankList.resize(seat.isAlone() ? ranks : 0);
  std::iota(rankList.begin(), rankList.end(), 0);
  mustCount = !seat.isAlone();
}

void StreamPlanner::hear(const crew::Census &census) {
  if (census.ranks != rankCount && rankOfTap.empty())
    startOver(census.ranks);
  rankList.clear();
  if (census.ranks == rankCount &&
      census.byStager[seat.own] == std::ssize(members))
    for (const auto &[rank, member] : members)
      rankList.push_back(rank);
}

void StreamPlanner::noteWhole(uint64_t ordinal, int64_t step) {
  if (ordinal >= offered)
    std::tie(offered, lastOfferedStep) = std::pair(ordinal + 1, step);
}

void StreamPlanner::join(PeerId tap, int32_t rank, int32_t ranks, bool idle) {
  if (std::optional<std::string> why = refusal(rank, ranks, idle))
    return effects.send(tap, message::Opened{stream, *why});
  if (ranks != rankCount)
    startOver(ranks);
  if (!seat.isAlone() && !members.contains(rank)) {
    mustCount = true;
    rankList.clear();
  }
  Member &member = members.try_emplace(rank, newcomer).first->second;
  member.tap = tap;
  member.lost = false;
  rankOfTap[tap] = rank;

  effects.send(tap, message::Opened{stream, "", member.nextOrdinal,
                                    member.lastStep, timeline.all()});
  for (const auto &[key, version] : versions)
    for (const auto &[ordinal, params] : version.grants)
      if (version.service->runsInTap() && ordinal >= member.nextOrdinal)
        effects.send(tap, message::Grant{stream, key, ordinal, params});
  if (pending) {
    pending->awaited.insert(rank);
    effects.send(tap, message::Prepare{stream, pending->id});
  }
}

void StreamPlanner::leave(PeerId tap, bool saidGoodbye) {
  auto entry = rankOfTap.extract(tap);
  if (!entry)
    return;
  Member &member = members.at(entry.mapped());
  member.tap = 0;
  member.lost = !saidGoodbye;
  if (pending && saidGoodbye)
    pending->awaited.erase(entry.mapped());
}

void StreamPlanner::disconnectAll() {
  for (const auto &[tap, rank] : rankOfTap)
    effects.disconnect(tap);
}

bool StreamPlanner::noteOffer(PeerId tap, const Block &block) {
  auto rank = rankOfTap.find(tap);
  if (rank == rankOfTap.end() || rank->second != block.rank ||
      members.at(block.rank).nextOrdinal != block.ordinal)
    return false;
  Member &member = members.at(block.rank);
  member.lastStep = block.step;
  if (++member.nextOrdinal > offered) {
    offered = member.nextOrdinal;
    lastOfferedStep = block.step;
  }
  return true;
}

void StreamPlanner::notePromise(PeerId tap, const message::Promise &promise) {
  if (!pending || pending->id != promise.switchId || pending->isPromised ||
      !rankOfTap.contains(tap))
    return;
  pending->awaited.erase(rankOfTap[tap]);
  pending->firstOrdinal = std::max(pending->firstOrdinal, promise.nextOrdinal);
}

void StreamPlanner::hear(const crew::Promise &promise) {
  if (!pending || pending->id != promise.switchId || pending->isPromised)
    return;
  pending->awaitedChildren.erase(promise.stager);
  pending->firstOrdinal = std::max(pending->firstOrdinal, promise.nextOrdinal);
  if (pending->refusal.empty())
    pending->refusal = promise.refusal;
}

void StreamPlanner::push(PeerId client, Service service,
                         message::PushReply reply) {
  pushes.push_back({client, std::move(service), std::move(reply)});
}

void StreamPlanner::noteSpecialized(const ServiceKey &service,
                                    ParamSet params) {
  Version &version = versions.at(service);
  uint64_t ordinal = version.nextToSpecialize++;
  bool changed = params != version.latest;
  version.latest = std::move(params);
  if (uint32_t lag = version.service->lag; lag > 0) {
    version.grants[ordinal + lag] = version.latest;
    if (version.service->runsInTap())
      broadcast(message::Grant{stream, service, ordinal + lag, version.latest});
  } else if (seat.isLead()) {
    paramsChanged |= std::ranges::any_of(
        timeline.newest().services, [&](const PlannedService &planned) {
          return planned.key == service && planned.params != version.latest;
        });
  }
  if (changed && version.service->runsInTap())
    announceKernels();
}

void StreamPlanner::advance(Instant now) {
  if (std::exchange(mustCount, false))
    effects.tell(
        0, crew::Count{stream, seat.own, rankCount, int32_t(members.size())});
  while (pending ? !pending->isPromised : paramsChanged || !pushes.empty()) {
    if (!pending)
      beginSwitch(lastSwitchId + 1);
    std::string why = obstacle(now);
    if (why.empty() &&
        !(pending->awaited.empty() && pending->awaitedChildren.empty()))
      return;
    pending->firstOrdinal = std::max(pending->firstOrdinal, offered);
    if (!seat.isLead()) {
      pending->isPromised = true;
      effects.tell(seat.parent(), crew::Promise{stream, pending->id, seat.own,
                                                pending->firstOrdinal, why});
    } else if (why.empty()) {
      commitSwitch();
    } else {
      callOffSwitch(why);
    }
  }
}

std::string StreamPlanner::obstacle(Instant now) {
  Instant deadline = pending->deadline.value_or(now + timeout);
  pending->deadline = deadline;
  for (int32_t rank : pending->awaited)
    if (members.at(rank).lost)
      return "rank " + std::to_string(rank) + " has lost its stager";
  if (!pending->awaited.empty() && now >= deadline)
    return "rank " + std::to_string(*pending->awaited.begin()) +
           " did not answer in time";
  // Later, so that a child has the time to name its rank.
  if (!pending->awaitedChildren.empty() && now >= deadline + timeout / 2)
    return "stager " + std::to_string(*pending->awaitedChildren.begin()) +
           " did not answer in time";
  return pending->refusal;
}

void StreamPlanner::hear(const crew::Prepare &prepare) {
  beginSwitch(prepare.switchId);
}

void StreamPlanner::beginSwitch(uint64_t id) {
  pending = Switch{lastSwitchId = id};
  paramsChanged = false;
  if (!pushes.empty()) {
    pending->push = std::move(pushes.front());
    pushes.pop_front();
  }
  for (const auto &[rank, member] : members)
    if (member.tap != 0 || member.lost)
      pending->awaited.insert(rank);
  for (uint32_t child : seat.children()) {
    pending->awaitedChildren.insert(child);
    effects.tell(child, crew::Prepare{stream, id});
  }
  broadcast(message::Prepare{stream, id});
}

void StreamPlanner::hear(const crew::Outcome &outcome) {
  pending.reset();
  for (uint32_t child : seat.children())
    effects.tell(child, outcome);
  for (const Service &service : outcome.added)
    addVersion(std::make_shared<Service>(service), outcome.plan->firstOrdinal);
  if (outcome.plan)
    timeline.add(*outcome.plan);
  broadcast(message::Outcome{stream, outcome.plan});
  if (!outcome.added.empty())
    announceKernels();
}

void StreamPlanner::callOffSwitch(const std::string &why) {
  if (std::optional<PendingPush> &push = pending->push) {
    push->reply.failure = Error{"nothing was changed: " + why}.render("ds");
    effects.send(push->client, push->reply);
  }
  hear(crew::Outcome{stream});
}

void StreamPlanner::commitSwitch() {
  Plan plan = timeline.newest();
  plan.firstOrdinal = std::max(plan.firstOrdinal, pending->firstOrdinal);
  for (PlannedService &planned : plan.services)
    if (!planned.grantedFrom)
      planned.params = latestParams(planned.key);
  if (!pending->push)
    return hear(crew::Outcome{stream, plan});

  auto &[client, service, reply] = *pending->push;
  ServiceKey &key = service.key;
  ServiceRef old = current(key.name);
  key.version = old ? old->key.version + 1 : 1;
  if (Status durable = effects.recordPush({service, plan.firstOrdinal});
      !durable)
    return callOffSwitch(durable.error().message);
  std::erase_if(plan.services, [&](const PlannedService &planned) {
    return planned.key.name == key.name;
  });
  plan.services.push_back(planFor(service, plan.firstOrdinal));
  ++plan.edition;

  reply.stream = stream;
  reply.version = key.version;
  reply.firstOrdinal = plan.firstOrdinal;
  if (offered > 0 && offered == plan.firstOrdinal)
    reply.previousStep = lastOfferedStep;
  PendingPush done = std::move(*pending->push);
  hear(crew::Outcome{stream, plan, {done.service}});
  effects.send(done.client, done.reply);
}

void StreamPlanner::forgetBefore(uint64_t ordinal) {
  timeline.forgetBefore(ordinal);
  for (auto &[key, version] : versions)
    version.grants.erase(version.grants.begin(),
                         version.grants.lower_bound(ordinal));
}

} // namespace ds
