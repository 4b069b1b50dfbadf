#include "runtime/stager/StreamPlanner.h"

#include "runtime/format/Text.h"

#include <algorithm>
#include <numeric>

namespace ds {
namespace {

void refuse(const Request &request, const Error &why) {
  if (request.done)
    request.done({why.render("ds")});
}

std::string describe(const note::Change &change, const std::string &since) {
  std::string name = quote(change.planned.key.name);
  if (!change.added)
    return name + ": " + change.text + ", " + since;
  return "version " + std::to_string(change.planned.key.version) + " of " +
         name + (change.text.empty() ? "" : " (" + change.text + ")") +
         " holds " + since;
}

} // namespace

StreamPlanner::StreamPlanner(std::string stream,
                             const std::vector<ServiceRef> &services,
                             Milliseconds timeout, Seat seat,
                             PlannerEffects &effects)
    : stream(std::move(stream)), timeout(timeout), seat(seat), effects(effects),
      book(services) {
  Plan plan;
  for (const ServiceRef &service : services) {
    addVersion(service, 0);
    plan.services.push_back(PlannedService::of(*service, 0));
  }
  timeline.add(std::move(plan));
}

void StreamPlanner::addVersion(const ServiceRef &service,
                               uint64_t firstOrdinal) {
  versions[service->key] = {service, service->params, firstOrdinal};
  effects.wantKernels(service, service->params);
}

ParamSet StreamPlanner::Version::paramsAsOf(uint64_t ordinal) const {
  ParamSet params = specialized;
  for (const auto &[from, values] : sets)
    if (from <= ordinal)
      overlay(params, values);
  return params;
}

bool StreamPlanner::isWoken(const std::string &name, uint64_t ordinal) const {
  return std::ranges::any_of(wakes, [&](const Wake &wake) {
    return wake.service == name && wake.from <= ordinal && ordinal < wake.end;
  });
}

void StreamPlanner::askForRaw(int32_t rank) {
  if (members.contains(rank))
    effects.send(members.at(rank).tap, message::SendRaw{stream});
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
      if (ordinal + steeringSlack >= member.nextOrdinal)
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

void StreamPlanner::Switch::holdOffUntil(uint64_t ordinal, int64_t lastStep) {
  if (ordinal > firstOrdinal)
    std::tie(firstOrdinal, previousStep) = std::pair(ordinal, lastStep);
}

void StreamPlanner::notePromise(PeerId tap, const message::Promise &promise) {
  if (!pending || pending->id != promise.switchId || pending->isPromised ||
      !rankOfTap.contains(tap))
    return;
  pending->awaited.erase(rankOfTap[tap]);
  pending->holdOffUntil(promise.nextOrdinal, promise.lastStep);
}

void StreamPlanner::hear(const crew::Promise &promise) {
  if (!pending || pending->id != promise.switchId || pending->isPromised)
    return;
  pending->awaitedChildren.erase(promise.stager);
  pending->holdOffUntil(promise.nextOrdinal, promise.lastStep);
  pending->heldFrom = std::max(pending->heldFrom, promise.heldFrom);
  pending->isHopeless |= promise.isHopeless;
  if (pending->refusal.empty())
    pending->refusal = promise.refusal;
}

void StreamPlanner::request(Request wanted) {
  wanted.asOf = wanted.asOf.value_or(offered);
  // A mistake should not cost the taps a switch, nor wait for a stopped one.
  if (requests.empty()) {
    Plan plan = timeline.newest();
    if (auto tried = ServiceBook(book).apply(wanted, plan, {rankCount}); !tried)
      return refuse(wanted, tried.error());
  }
  requests.push_back(std::move(wanted));
}

void StreamPlanner::noteSpecialized(const ServiceKey &service,
                                    ParamSet params) {
  Version &version = versions.at(service);
  ParamSet before = version.paramsAsOf();
  uint64_t ordinal = version.nextToSpecialize++;
  version.specialized = std::move(params);
  version.sets.erase(version.sets.begin(), version.sets.upper_bound(ordinal));
  ParamSet newest = version.paramsAsOf();
  if (uint32_t lag = version.service->lag; lag > 0) {
    version.grants[ordinal + lag] = version.paramsAsOf(ordinal + lag);
    broadcast(message::Grant{stream, service, ordinal + lag,
                             version.grants[ordinal + lag]});
  } else if (const PlannedService *planned =
                 timeline.newest().find(service.name)) {
    paramsChanged |=
        seat.isLead() && planned->key == service && planned->params != newest;
  }
  if (newest != before)
    effects.wantKernels(version.service, std::move(newest));
}

void StreamPlanner::advance(Instant now) {
  if (std::exchange(mustCount, false))
    effects.tell(
        0, crew::Count{stream, seat.own, rankCount, int32_t(members.size())});
  while (pending ? !pending->isPromised : paramsChanged || !requests.empty()) {
    if (!pending)
      beginSwitch(lastSwitchId + 1);
    if (!isDecided(now))
      return;
    std::string why = pending->refusal;
    pending->holdOffUntil(offered, lastOfferedStep);
    pending->heldFrom = std::max(pending->heldFrom, heldFrom);
    if (!seat.isLead()) {
      pending->isPromised = true;
      effects.tell(seat.parent(),
                   crew::Promise{stream, pending->id, seat.own,
                                 pending->firstOrdinal, why,
                                 pending->previousStep, pending->heldFrom,
                                 pending->isHopeless});
    } else if (why.empty()) {
      commitSwitch();
    } else {
      pending->isHopeless ? wakeWhatIsHeld() : callOffSwitch(why, retries);
    }
  }
}

bool StreamPlanner::isDecided(Instant now) {
  Instant deadline = pending->deadline.value_or(now + timeout);
  pending->deadline = deadline;
  for (int32_t rank : pending->awaited)
    if (members.at(rank).lost) {
      pending->refusal = "rank " + std::to_string(rank) +
                         " has disconnected before ds_finalize";
      pending->isHopeless = true;
    }
  if (pending->isHopeless) {
    pending->awaited.clear();
  } else if (!pending->awaited.empty() && now >= deadline) {
    pending->refusal = "rank " + std::to_string(*pending->awaited.begin()) +
                       " did not answer in time";
    return true;
  }
  // Later, so that a child has the time to name its rank.
  if (!pending->awaitedChildren.empty() && now >= deadline + timeout / 2) {
    pending->refusal = "stager " +
                       std::to_string(*pending->awaitedChildren.begin()) +
                       " did not answer in time";
    pending->isHopeless = false;
    return true;
  }
  return pending->awaited.empty() && pending->awaitedChildren.empty();
}

void StreamPlanner::hear(const crew::Prepare &prepare) {
  beginSwitch(prepare.switchId);
}

void StreamPlanner::beginSwitch(uint64_t id) {
  pending = Switch{lastSwitchId = id};
  paramsChanged = false;
  for (const auto &[rank, member] : members)
    if (member.tap != 0 || member.lost)
      pending->awaited.insert(rank);
  for (uint32_t child : seat.children()) {
    pending->awaitedChildren.insert(child);
    effects.tell(child, crew::Prepare{stream, id});
  }
  broadcast(message::Prepare{stream, id});
}

void StreamPlanner::carryOut(const note::Change &change,
                             uint64_t firstOrdinal) {
  const ServiceKey &key = change.planned.key;
  if (change.added)
    addVersion(std::make_shared<Service>(*change.added), firstOrdinal);
  if (change.wokenFrom)
    wakes.push_back({key.name, *change.wokenFrom, firstOrdinal});
  if (change.assigned.empty())
    return;
  Version &version = versions.at(key);
  if (version.service->specializes)
    version.sets.emplace(firstOrdinal, change.assigned);
  else
    overlay(version.specialized, change.assigned);
  // No tap has used these, and each hears of them before the outcome.
  for (auto &[ordinal, params] : version.grants)
    if (ordinal >= firstOrdinal) {
      overlay(params, change.assigned);
      broadcast(message::Grant{stream, key, ordinal, params});
    }
  effects.wantKernels(version.service, version.paramsAsOf());
}

void StreamPlanner::hear(const crew::Outcome &outcome) {
  pending.reset();
  for (uint32_t child : seat.children())
    effects.tell(child, outcome);
  for (const note::Change &change : outcome.changes)
    carryOut(change, outcome.plan->firstOrdinal);
  if (outcome.plan)
    timeline.add(*outcome.plan);
  broadcast(message::Outcome{stream, outcome.plan});
}

void StreamPlanner::callOffSwitch(const std::string &why, bool mayRetry) {
  for (Request &each : std::exchange(requests, {}))
    if (each.isPatient && mayRetry)
      requests.push_back(std::move(each));
    else
      refuse(each, {"nothing was changed: " + why});
  hear(crew::Outcome{stream});
}

note::Switched StreamPlanner::beginNote() const {
  note::Switched switched{
      stream, std::max(timeline.newest().firstOrdinal, pending->firstOrdinal)};
  if (switched.firstOrdinal == pending->firstOrdinal)
    switched.previousStep = pending->previousStep;
  return switched;
}

/// What led up to a rank's death is what history is for, and storing it asks
/// nothing of the taps.
void StreamPlanner::wakeWhatIsHeld() {
  std::string why = pending->refusal;
  note::Switched switched = beginNote();
  Plan plan = timeline.newest();
  plan.firstOrdinal = switched.firstOrdinal;
  std::vector<std::optional<note::Change>> wakings;
  for (const Request &each : requests)
    if (wakings.emplace_back(
            ServiceBook::wakeOnly(each, plan, pending->heldFrom)))
      switched.changes.push_back(*wakings.back());
  if (switched.changes.empty() || !effects.recordSwitch(switched))
    return callOffSwitch(why, /*mayRetry=*/false);
  std::vector<Request> served = std::exchange(requests, {});
  hear(crew::Outcome{stream, plan, switched.changes});
  for (size_t i = 0; i < served.size(); ++i)
    if (!wakings[i])
      refuse(served[i], {"nothing was changed: " + why});
    else if (served[i].done)
      served[i].done({.effects = {describe(*wakings[i], "since " + why)}});
}

void StreamPlanner::commitSwitch() {
  note::Switched switched = beginNote();
  Plan plan = timeline.newest();
  plan.firstOrdinal = switched.firstOrdinal;
  ServiceBook::Circumstances circumstances{rankCount, pending->heldFrom};
  for (PlannedService &planned : plan.services) {
    const ParamSet &newest = circumstances.newestParams[planned.key] =
        versions.at(planned.key).paramsAsOf();
    if (!planned.grantedFrom)
      planned.params = newest;
  }
  std::string since = "from output " + std::to_string(plan.firstOrdinal) +
                      " of " + quote(stream);
  if (switched.previousStep >= 0)
    since += ", the first after step " + std::to_string(switched.previousStep);

  ServiceBook draft = book;
  std::vector<message::Verdict> verdicts;
  for (const Request &each : requests) {
    auto [nextDraft, nextPlan] = std::pair(draft, plan);
    message::Verdict &verdict = verdicts.emplace_back();
    auto changes = nextDraft.apply(each, nextPlan, circumstances);
    if (!changes) {
      verdict.failure = changes.error().render("ds");
      continue;
    }
    draft = std::move(nextDraft);
    plan = std::move(nextPlan);
    if (each.event)
      verdict.effects.push_back(quote(each.event->name) + " has happened " +
                                since);
    for (note::Change &change : *changes) {
      verdict.effects.push_back(describe(change, since));
      overlay(circumstances.newestParams
                  .try_emplace(change.planned.key, change.planned.params)
                  .first->second,
              change.assigned);
      switched.changes.push_back(std::move(change));
    }
  }
  if (!switched.changes.empty())
    if (Status durable = effects.recordSwitch(switched); !durable)
      return callOffSwitch(durable.error().message, /*mayRetry=*/false);

  book = std::move(draft);
  std::vector<Request> served = std::exchange(requests, {});
  hear(crew::Outcome{stream, plan, std::move(switched.changes)});
  for (size_t i = 0; i < served.size(); ++i)
    if (served[i].done)
      served[i].done(std::move(verdicts[i]));
}

void StreamPlanner::forgetBefore(uint64_t ordinal) {
  std::erase_if(wakes, [&](const Wake &wake) { return wake.end <= ordinal; });
  if (ordinal < steeringSlack)
    return;
  timeline.forgetBefore(ordinal - steeringSlack);
  for (auto &[key, version] : versions)
    version.grants.erase(version.grants.begin(),
                         version.grants.lower_bound(ordinal - steeringSlack));
}

} // namespace ds
