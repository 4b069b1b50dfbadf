#include "runtime/stager/StreamPlanner.h"

#include "runtime/format/Text.h"

#include <algorithm>

namespace ds {

StreamPlanner::StreamPlanner(std::string stream,
                             const std::vector<ServiceRef> &services,
                             Milliseconds timeout, StagerEffects &effects)
    : stream(std::move(stream)), timeout(timeout), effects(effects) {
  Plan plan;
  for (const ServiceRef &service : services)
    plan.services.push_back(addVersion(service, 0));
  timeline.add(std::move(plan));
  announceKernels();
}

PlannedService StreamPlanner::addVersion(const ServiceRef &service,
                                         uint64_t firstOrdinal) {
  versions[service->key] = {service, service->params, firstOrdinal};
  PlannedService planned{service->key, service->runsInTap(), service->params};
  planned.readsGhosts = service->reach > 0;
  if (service->specializes && service->lag > 0)
    planned.grantedFrom = firstOrdinal + service->lag;
  return planned;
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

void StreamPlanner::join(PeerId tap, int32_t rank, int32_t ranks, bool idle) {
  if (std::optional<std::string> why = refusal(rank, ranks, idle))
    return effects.send(tap, message::Opened{stream, *why});
  if (ranks != rankCount) {
    rankCount = ranks;
    members.clear();
    newcomer = {.nextOrdinal = offered, .lastStep = lastOfferedStep};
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

void StreamPlanner::disconnectAll(const Error &why) {
  for (const auto &[tap, rank] : rankOfTap)
    effects.disconnect(tap, why);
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
  if (!pending || pending->id != promise.switchId || !rankOfTap.contains(tap))
    return;
  pending->awaited.erase(rankOfTap[tap]);
  pending->firstOrdinal = std::max(pending->firstOrdinal, promise.nextOrdinal);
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
  } else {
    paramsChanged |= std::ranges::any_of(
        timeline.newest().services, [&](const PlannedService &planned) {
          return planned.key == service && planned.params != version.latest;
        });
  }
  if (changed && version.service->runsInTap())
    announceKernels();
}

void StreamPlanner::advance(Instant now) {
  while (pending || paramsChanged || !pushes.empty()) {
    if (!pending)
      beginSwitch(now);
    if (pending->awaited.empty()) {
      commitSwitch();
      continue;
    }
    auto lost = std::ranges::find_if(
        pending->awaited, [&](int32_t rank) { return members.at(rank).lost; });
    if (lost != pending->awaited.end())
      callOffSwitch("rank " + std::to_string(*lost) + " has lost its stager");
    else if (now >= pending->deadline)
      callOffSwitch("rank " + std::to_string(*pending->awaited.begin()) +
                    " did not answer in time");
    else
      return;
  }
}

void StreamPlanner::beginSwitch(Instant now) {
  pending = Switch{++lastSwitchId, now + timeout};
  paramsChanged = false;
  if (!pushes.empty()) {
    pending->push = std::move(pushes.front());
    pushes.pop_front();
  }
  for (const auto &[rank, member] : members)
    if (member.tap != 0 || member.lost)
      pending->awaited.insert(rank);
  broadcast(message::Prepare{stream, pending->id});
}

void StreamPlanner::callOffSwitch(const std::string &why) {
  if (std::optional<PendingPush> &push = pending->push) {
    push->reply.failure = Error{"nothing was changed: " + why}.render("ds");
    effects.send(push->client, push->reply);
  }
  pending.reset();
  broadcast(message::Outcome{stream});
}

void StreamPlanner::commitSwitch() {
  Plan plan = timeline.newest();
  plan.firstOrdinal =
      std::max({plan.firstOrdinal, pending->firstOrdinal, offered});
  for (PlannedService &planned : plan.services)
    if (!planned.grantedFrom)
      planned.params = latestParams(planned.key);

  std::optional<PendingPush> &push = pending->push;
  if (push) {
    ServiceKey &key = push->service.key;
    ServiceRef old = current(key.name);
    key.version = old ? old->key.version + 1 : 1;
    if (Status durable = effects.recordPush({push->service, plan.firstOrdinal});
        !durable)
      return callOffSwitch(durable.error().message);
    std::erase_if(plan.services, [&](const PlannedService &planned) {
      return planned.key.name == key.name;
    });
    plan.services.push_back(addVersion(std::make_shared<Service>(push->service),
                                       plan.firstOrdinal));
    ++plan.edition;
  }
  timeline.add(plan);
  broadcast(message::Outcome{stream, plan});

  if (push) {
    announceKernels();
    push->reply.stream = stream;
    push->reply.version = push->service.key.version;
    push->reply.firstOrdinal = plan.firstOrdinal;
    if (offered > 0 && offered == plan.firstOrdinal)
      push->reply.previousStep = lastOfferedStep;
    effects.send(push->client, push->reply);
  }
  pending.reset();
}

void StreamPlanner::forgetBefore(uint64_t ordinal) {
  timeline.forgetBefore(ordinal);
  for (auto &[key, version] : versions)
    version.grants.erase(version.grants.begin(),
                         version.grants.lower_bound(ordinal));
}

} // namespace ds
