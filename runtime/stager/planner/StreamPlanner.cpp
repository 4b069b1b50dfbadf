#include "runtime/stager/planner/StreamPlanner.h"

#include "runtime/support/Text.h"

#include <algorithm>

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
                             Milliseconds timeout, TreeRank treeRank,
                             PlannerEffects &effects, bool followsEarlierRun)
    : stream(std::move(stream)), timeout(timeout), treeRank(treeRank),
      effects(effects), editor(services) {
  for (const ServiceRef &service : services)
    addVersion(service, 0);
  timeline.add(Plan::first(services, followsEarlierRun));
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

void StreamPlanner::Version::assign(uint64_t firstOrdinal,
                                    const ParamSet &values) {
  if (service->specializes)
    sets.emplace(firstOrdinal, values);
  else
    overlay(specialized, values);
}

bool StreamPlanner::isWoken(const std::string &name, uint64_t ordinal) const {
  return std::ranges::any_of(wakes, [&](const Wake &wake) {
    return wake.service == name && wake.from <= ordinal && ordinal < wake.end;
  });
}

void StreamPlanner::sendToRank(int32_t rank, const message::Message &outgoing) {
  if (members.contains(rank))
    effects.send(members.at(rank).tap, outgoing);
}

const ParamSet *StreamPlanner::paramsAt(const PlannedService &planned,
                                        uint64_t ordinal) const {
  if (!planned.needsGrant(ordinal) && !areProvisional(planned.params))
    return &planned.params;
  const std::map<uint64_t, ParamSet> &grants = versions.at(planned.key).grants;
  auto grant = grants.find(ordinal);
  // A provisional grant only spares the taps their wait.
  return grant == grants.end() || (areProvisional(grant->second) &&
                                   ordinal >= nextToSpecialize(planned.key))
             ? nullptr
             : &grant->second;
}

std::optional<ParamSet>
StreamPlanner::trialParamsAt(const PlannedService &planned,
                             uint64_t ordinal) const {
  if (paramsAt(planned, ordinal) || nextToSpecialize(planned.key) != ordinal)
    return std::nullopt;
  return paramsToSpecialize(planned.key);
}

void StreamPlanner::broadcast(const message::Message &outgoing) {
  for (const auto &[tap, rank] : rankOfTap)
    effects.send(tap, outgoing);
}

void StreamPlanner::recall(const RunHistory &history, Version &version) {
  const Service &service = *version.service;
  uint64_t firstOrdinal = version.nextToSpecialize;
  uint64_t &next = version.nextToSpecialize = std::max(firstOrdinal, offered);
  uint64_t setsFrom = 0;
  if (auto results = history.specialized.find(service.key);
      results != history.specialized.end()) {
    setsFrom = results->second.rbegin()->first + 1;
    version.specialized = results->second.rbegin()->second;
    next = std::max(next, setsFrom);
  }
  for (const note::Switched &done : history.switches)
    for (const note::Change &change : done.changes)
      if (change.planned.key == service.key && done.firstOrdinal >= setsFrom)
        version.assign(done.firstOrdinal, change.assigned);
  if (!service.specializes ||
      (service.lag == 0 && !service.needsTrial(service.params)))
    return;
  uint32_t distance = std::max(service.lag, 1U);
  for (uint64_t ordinal = std::max(offered, steeringSlack) - steeringSlack;
       ordinal < next + distance; ++ordinal)
    if (ParamSet earlier = history.paramsBefore(service, ordinal, distance);
        !service.needsTrial(earlier))
      version.grants[ordinal] = std::move(earlier);
    else if (ordinal < next)
      version.grants[ordinal] = history.paramsBefore(service, ordinal, 0);
}

void StreamPlanner::resume(const RunHistory &history) {
  if (auto known = history.settled.find(stream);
      known != history.settled.end()) {
    heldFrom = offered = known->second.end;
    lastOfferedStep = known->second.lastStep;
    startOver(known->second.ranks);
    regroups = true;
  }
  for (const note::Switched &done : history.switches) {
    if (done.stream != stream)
      continue;
    for (const note::Change &change : done.changes) {
      editor.recall(change);
      if (change.added)
        addVersion(std::make_shared<Service>(*change.added), done.firstOrdinal);
      if (change.wokenFrom)
        wakes.push_back(
            {change.planned.key.name, *change.wokenFrom, done.firstOrdinal});
    }
  }
  if (auto plans = history.plans.find(stream); plans != history.plans.end())
    for (const Plan &plan : plans->second.all())
      timeline.add(plan);
  if (history.replays.contains(stream))
    replay = history.replays.at(stream);
  for (auto &[key, version] : versions) {
    recall(history, version);
    effects.wantKernels(version.service, version.paramsAsOf());
  }
}

void StreamPlanner::Switch::holdOffUntil(uint64_t ordinal, int64_t lastStep) {
  if (ordinal > firstOrdinal)
    std::tie(firstOrdinal, previousStep) = std::pair(ordinal, lastStep);
}

void StreamPlanner::noteVote(PeerId tap, const message::Vote &vote) {
  if (!pending || pending->id != vote.switchId || pending->hasVoted ||
      !rankOfTap.contains(tap))
    return;
  pending->awaited.erase(rankOfTap[tap]);
  pending->holdOffUntil(vote.nextOrdinal, vote.lastStep);
}

void StreamPlanner::hear(const stager_group::Vote &vote) {
  if (!pending || pending->id != vote.switchId || pending->hasVoted)
    return;
  pending->awaitedChildren.erase(vote.stager);
  pending->holdOffUntil(vote.nextOrdinal, vote.lastStep);
  pending->heldFrom = std::max(pending->heldFrom, vote.heldFrom);
  pending->isHopeless |= vote.isHopeless;
  if (pending->refusal.empty())
    pending->refusal = vote.refusal;
}

void StreamPlanner::request(Request wanted) {
  wanted.asOf = wanted.asOf.value_or(offered);
  // A mistake should not cost the taps a switch, nor wait for a stopped one.
  if (requests.empty()) {
    Plan plan = timeline.newest();
    if (auto tried = PlanEditor(editor).apply(wanted, plan, {rankCount});
        !tried)
      return refuse(wanted, tried.error());
  }
  requests.push_back(std::move(wanted));
}

void StreamPlanner::noteSpecialized(const ServiceKey &service,
                                    ParamSet params) {
  Version &version = versions.at(service);
  ParamSet before = version.paramsAsOf();
  uint64_t ordinal = version.nextToSpecialize;
  version.specialized = std::move(params);
  version.sets.erase(version.sets.begin(), version.sets.upper_bound(ordinal));
  if (TrackState::in(version.specialized).awaitsArrivals) {
    version.grants[ordinal] = version.specialized;
    return;
  }
  ++version.nextToSpecialize;
  ParamSet newest = version.paramsAsOf();
  if (uint32_t lag = version.service->lag;
      lag > 0 || version.service->hasLagZero) {
    if (areProvisional(before))
      version.grants.try_emplace(ordinal, version.specialized);
    version.grants[ordinal + lag] = version.paramsAsOf(ordinal + lag);
    broadcast(message::Grant{stream, service, ordinal + lag,
                             version.grants[ordinal + lag]});
  } else if (const PlannedService *planned =
                 timeline.newest().find(service.name)) {
    paramsChanged |=
        treeRank.isLead() && planned->key == service &&
        (planned->params != newest ||
         (areProvisional(planned->params) && !areProvisional(newest)));
  }
  // Until a switch has given the taps real params, the stagers filter.
  if (const PlannedService *planned = planAt(ordinal).find(service.name);
      planned && !planned->grantedFrom && areProvisional(planned->params)) {
    version.grants.try_emplace(ordinal, version.specialized);
    if (ParamSet next = version.paramsAsOf(ordinal + 1); !areProvisional(next))
      version.grants[ordinal + 1] = std::move(next);
  }
  if (newest != before)
    effects.wantKernels(version.service, std::move(newest));
}

void StreamPlanner::noteWhole(Replay::Output output) {
  lastWholeStep = output.step;
  if (output.ordinal >= offered)
    std::tie(offered, lastOfferedStep) =
        std::pair(output.ordinal + 1, output.step);
  if (treeRank.isLead() && output.step > timeline.newest().lastStep)
    unreplayed.push_back(output);
}

std::optional<Replay::Output> StreamPlanner::takeFirstOutput() {
  if (unreplayed.empty() || !replay.awaitsInheritance() ||
      std::exchange(hasAskedToInherit, true))
    return std::nullopt;
  return unreplayed.front();
}

void StreamPlanner::replayWhatIsDue() {
  for (; !unreplayed.empty() && !replay.awaitsInheritance();
       unreplayed.pop_front()) {
    if (unreplayed.front().step <= timeline.newest().lastStep)
      continue;
    note::Switched switched =
        replay.next(stream, timeline.newest(), unreplayed.front(), heldFrom);
    // If it fails, the blocks go to logs, and recovery replays it.
    if (!effects.recordSwitch(switched))
      return;
    replay.take(switched);
    for (const note::Change &change : switched.changes)
      editor.recall(change);
    hear(stager_group::Outcome{stream, switched.plan, switched.changes,
                               /*isReplay=*/true});
  }
}

bool StreamPlanner::awaitsReplay() const {
  return treeRank.isLead() && std::max(pending->previousStep, lastOfferedStep) >
                                  timeline.newest().lastStep;
}

void StreamPlanner::advance(Instant now) {
  replayWhatIsDue();
  if (std::exchange(mustCount, false))
    effects.tell(0, stager_group::Count{stream, treeRank.own, rankCount,
                                        int32_t(members.size())});
  while (pending ? !pending->hasVoted : paramsChanged || !requests.empty()) {
    if (!pending)
      beginSwitch(lastSwitchId + 1);
    if (!isDecided(now))
      return;
    std::string why = pending->refusal;
    pending->holdOffUntil(offered, lastOfferedStep);
    pending->heldFrom = std::max(pending->heldFrom, heldFrom);
    if (!treeRank.isLead()) {
      pending->hasVoted = true;
      effects.tell(treeRank.parent(),
                   stager_group::Vote{stream, pending->id, treeRank.own,
                                      pending->firstOrdinal, why,
                                      pending->previousStep, pending->heldFrom,
                                      pending->isHopeless});
    } else if (why.empty()) {
      commitSwitch();
    } else {
      pending->isHopeless && !awaitsReplay()
          ? wakeWhatIsHeld()
          : callOffSwitch(why, retries && !pending->isHopeless);
    }
  }
}

bool StreamPlanner::isDecided(Instant now) {
  Instant deadline = pending->deadline.value_or(now + timeout);
  pending->deadline = deadline;
  if (std::optional<std::string> why = obstacle()) {
    pending->refusal = std::move(*why);
    pending->isHopeless = true;
  }
  bool awaitsRanks =
      !pending->isHopeless && (regroups || !pending->awaited.empty() ||
                               (retries && doubtedStep > lastWholeStep));
  if (awaitsRanks && now >= deadline) {
    pending->refusal =
        !pending->awaited.empty()
            ? "rank " + std::to_string(*pending->awaited.begin()) +
                  " did not answer in time"
        : regroups ? "some ranks have yet to find the restarted staging area"
                   : "some ranks have ended, and others are far behind";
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
  if (awaitsRanks || !pending->awaitedChildren.empty())
    return false;
  if (!pending->refusal.empty() || !awaitsReplay())
    return true;
  if (now < deadline && (retries || !unreplayed.empty()))
    return false;
  pending->refusal = "the restart is waiting for all ranks to reach a step";
  return true;
}

void StreamPlanner::hear(const stager_group::Prepare &prepare) {
  beginSwitch(prepare.switchId);
}

void StreamPlanner::beginSwitch(uint64_t id) {
  pending = Switch{lastSwitchId = id};
  paramsChanged = false;
  for (const auto &[rank, member] : members)
    if (member.tap != 0 || member.lost)
      pending->awaited.insert(rank);
  for (uint32_t child : treeRank.children()) {
    pending->awaitedChildren.insert(child);
    effects.tell(child, stager_group::Prepare{stream, id});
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
  version.assign(firstOrdinal, change.assigned);
  // No tap has used these, and each hears of them before the outcome.
  for (auto &[ordinal, params] : version.grants)
    if (ordinal >= firstOrdinal) {
      overlay(params, change.assigned);
      broadcast(message::Grant{stream, key, ordinal, params});
    }
  uint64_t ordinal = firstOrdinal + change.earlierParams.size();
  for (const ParamSet &params : change.earlierParams) {
    version.grants[--ordinal] = params;
    broadcast(message::Grant{stream, key, ordinal, params});
  }
  effects.wantKernels(version.service, version.paramsAsOf());
}

void StreamPlanner::hear(const stager_group::Outcome &outcome) {
  if (!outcome.isReplay)
    pending.reset();
  for (uint32_t child : treeRank.children())
    effects.tell(child, outcome);
  for (const note::Change &change : outcome.changes)
    carryOut(change, outcome.plan->firstOrdinal);
  if (outcome.plan)
    timeline.add(*outcome.plan);
  broadcast(message::Outcome{stream, outcome.plan, outcome.isReplay});
}

void StreamPlanner::callOffSwitch(const std::string &why, bool mayRetry) {
  for (Request &each : std::exchange(requests, {}))
    if (each.isPatient && mayRetry)
      requests.push_back(std::move(each));
    else
      refuse(each, {"nothing was changed: " + why});
  hear(stager_group::Outcome{stream});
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
            PlanEditor::wakeOnly(each, plan, pending->heldFrom)))
      switched.changes.push_back(*wakings.back());
  if (switched.changes.empty() || !effects.recordSwitch(switched))
    return callOffSwitch(why, /*mayRetry=*/false);
  std::vector<Request> served = std::exchange(requests, {});
  hear(stager_group::Outcome{stream, plan, switched.changes});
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
  PlanEditor::Circumstances circumstances{rankCount, pending->heldFrom};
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

  PlanEditor draft = editor;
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
  switched.plan = plan;
  if (Status durable = effects.recordSwitch(switched); !durable)
    return callOffSwitch(durable.error().message, /*mayRetry=*/false);

  editor = std::move(draft);
  replay.take(switched);
  std::vector<Request> served = std::exchange(requests, {});
  hear(stager_group::Outcome{stream, plan, std::move(switched.changes)});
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
