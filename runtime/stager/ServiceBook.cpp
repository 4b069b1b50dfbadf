#include "runtime/stager/ServiceBook.h"

#include "runtime/format/Text.h"

#include <algorithm>

namespace ds {
namespace {

using Action = Amendment::Action;

constexpr size_t maxUndos = 64, maxEvents = 256;

void say(note::Change &change, const std::string &text) {
  change.text += (change.text.empty() ? "" : ", ") + text;
}

Status setPlace(note::Change &change, const Service &service,
                const Place &place) {
  if (place.kind == Placement::Split)
    if (auto length = service.headLength(place.splitAfter); !length)
      return length.error();
  change.planned.place = place;
  if (place.kind != Placement::Auto)
    change.planned.moveTo(service, place);
  return {};
}

void setParams(note::Change &change, const ParamSet &values) {
  overlay(change.planned.params, values);
  change.assigned = values;
  for (const Param &value : values)
    say(change, describe(value));
}

Status applySettings(note::Change &change, const Service &service,
                     const Amendment &wanted, int32_t ranks) {
  Selection &selection = change.planned.selection;
  if (wanted.place) {
    if (Status placed = setPlace(change, service, *wanted.place); !placed)
      return placed;
    say(change, "place = " + wanted.place->render());
  }
  if (wanted.overhead) {
    change.planned.overhead = *wanted.overhead;
    say(change,
        "overhead = " +
            (*wanted.overhead > 0 ? formatShare(*wanted.overhead) : "none"));
  }
  if (wanted.ranks) {
    if (ranks > 0 && !wanted.ranks->hasAnyBelow(ranks))
      return Error{"none of the ranks " + wanted.ranks->render() +
                   " is among the " + std::to_string(ranks) + " that write " +
                   quote(service.input)};
    say(change, "ranks = " + (selection.ranks = *wanted.ranks).render());
  }
  if (wanted.steps)
    say(change, "steps = " + (selection.steps = *wanted.steps).render());
  if (wanted.every)
    say(change, "every = " + std::to_string(selection.every = *wanted.every));
  if (wanted.history) {
    selection.history = std::min(*wanted.history, maxHistory);
    say(change, "history = " + std::to_string(selection.history));
  }
  return {};
}

/// The settings of `planned`, for those that `command` names.
Amendment settingsIn(const PlannedService &planned, const Amendment &command) {
  auto pick = [](const auto &named, auto value) {
    return named ? std::optional(std::move(value)) : std::nullopt;
  };
  return {.place = pick(command.place, planned.place),
          .overhead = pick(command.overhead, planned.overhead),
          .ranks = pick(command.ranks, planned.selection.ranks),
          .steps = pick(command.steps, planned.selection.steps),
          .every = pick(command.every, planned.selection.every),
          .history = pick(command.history, planned.selection.history)};
}

void resume(note::Change &change, const Request &request, uint64_t firstOrdinal,
            uint64_t heldFrom) {
  Selection &selection = change.planned.selection;
  uint64_t start = firstOrdinal, end = Selection::never;
  say(change, "started");
  if (selection.history > 0) {
    start = std::min(request.asOf.value_or(start), start);
    change.wokenFrom = std::max(
        start - std::min<uint64_t>(start, selection.history), heldFrom);
    if (uint64_t from = std::max(*change.wokenFrom, selection.pausedFrom);
        from < firstOrdinal)
      change.text += " with " + plural(firstOrdinal - from, "held output");
  }
  if (std::optional<uint32_t> outputs = request.amendment->outputs) {
    end = std::max(start + *outputs, firstOrdinal);
    if (selection.pausedFrom < end)
      say(change, "until output " + std::to_string(end));
  }
  selection.pausedFrom = std::max(selection.pausedFrom, end);
}

/// Returns the params that `assignments` name, with their new values.
Expected<ParamSet> assignAll(ParamSet params,
                             const std::vector<ParamAssignment> &assignments) {
  ParamSet values;
  for (const ParamAssignment &assignment : assignments) {
    if (Status assigned = assign(params, assignment); !assigned)
      return assigned.error();
    values.push_back(**findParam(params, assignment.name));
  }
  return values;
}

void enter(const note::Change &change, Plan &plan) {
  auto old = std::ranges::find(
      plan.services, change.planned.key.name,
      [](const PlannedService &planned) { return planned.key.name; });
  if (old == plan.services.end())
    plan.services.push_back(change.planned);
  else if (change.removed)
    plan.services.erase(old);
  else
    *old = change.planned;
  ++plan.edition;
}

Status count(const std::string &event, Plan &plan) {
  auto found = std::ranges::find(plan.events, event, &EventCount::name);
  if (found == plan.events.end() && plan.events.size() == maxEvents)
    return Error{"a job may have at most " + std::to_string(maxEvents) +
                 " events"};
  ++(found == plan.events.end() ? plan.events.emplace_back(EventCount{event})
                                : *found)
        .count;
  return {};
}

} // namespace

ServiceBook::ServiceBook(const std::vector<ServiceRef> &services) {
  for (const ServiceRef &service : services)
    entries[service->key.name] = {service};
}

ServiceRef ServiceBook::newest(const std::string &name) const {
  return entries.contains(name) ? entries.at(name).service : nullptr;
}

Expected<std::vector<note::Change>>
ServiceBook::apply(const Request &request, Plan &plan,
                   Circumstances circumstances) {
  std::vector<note::Change> changes;
  if (request.amendment) {
    Expected<note::Change> change =
        request.amendment->action == Action::RollBack
            ? rollBack(request.amendment->service, plan)
            : amend(request, plan, circumstances);
    if (!change)
      return change.error();
    changes.push_back(std::move(*change));
  }
  for (const auto &[key, place] : request.moves)
    if (const PlannedService *planned = plan.find(key.name);
        planned && planned->key == key && planned->place == Place()) {
      note::Change &change = changes.emplace_back(note::Change{*planned});
      change.planned.moveTo(*newest(key.name), place);
      say(change, "moved from " + planned->placeOf(*newest(key.name)).render() +
                      " to " + place.render());
    }
  if (!request.event.empty())
    if (Status counted = count(request.event, plan); !counted)
      return counted.error();
  for (note::Change &change : changes) {
    change.cause = request.cause;
    enter(change, plan);
  }
  return changes;
}

/// It goes on where the version `before` ran, if its chain allows.
note::Change ServiceBook::addVersion(Service service,
                                     const PlannedService *before,
                                     uint64_t firstOrdinal) {
  Entry &entry = entries[service.key.name];
  service.key.version = entry.service ? entry.service->key.version + 1 : 1;
  service.place = Placement::Auto;
  entry.service = std::make_shared<Service>(service);
  note::Change change{PlannedService::of(service, firstOrdinal), service};
  if (before) {
    change.planned.selection = before->selection;
    change.planned.overhead = before->overhead;
    (void)setPlace(change, service, before->place);
    if (change.planned.place == Place() && !before->inTap &&
        before->overhead > 0)
      change.planned.moveTo(service, {Placement::Stager});
  }
  return change;
}

Expected<note::Change> ServiceBook::amend(const Request &request,
                                          const Plan &plan,
                                          Circumstances circumstances) {
  const Amendment &wanted = *request.amendment;
  const PlannedService *before = plan.find(wanted.service);
  if (!before && !request.pushed)
    return Error{"the service " + quote(wanted.service) +
                 " has been removed; `ds rollback` brings it back"};
  Undo undo{wanted, request.pushed || wanted.action == Action::Remove,
            newest(wanted.service),
            before ? std::optional(*before) : std::nullopt};
  note::Change change =
      request.pushed ? addVersion(*request.pushed, before, plan.firstOrdinal)
                     : note::Change{*before};
  Entry &entry = entries.at(wanted.service);

  if (!request.pushed && !wanted.params.empty()) {
    Expected<ParamSet> values = assignAll(before->params, wanted.params);
    if (!values)
      return values.error();
    undo.overwritten = *values;
    overlay(undo.overwritten, before->params);
    setParams(change, *values);
    Service amended = *entry.service;
    for (const ParamAssignment &assignment : wanted.params) {
      std::erase_if(amended.assignments, [&](const ParamAssignment &old) {
        return old.name == assignment.name;
      });
      amended.assignments.push_back(assignment);
    }
    entry.service = std::make_shared<Service>(std::move(amended));
  }
  if (Status set =
          applySettings(change, *entry.service, wanted, circumstances.ranks);
      !set)
    return set.error();

  if (wanted.action == Action::Resume)
    resume(change, request, plan.firstOrdinal, circumstances.heldFrom);
  if (wanted.action == Action::Pause) {
    uint64_t &pausedFrom = change.planned.selection.pausedFrom;
    pausedFrom = std::min(pausedFrom, plan.firstOrdinal);
    say(change, "paused");
  }
  change.removed = wanted.action == Action::Remove;
  if (change.removed)
    say(change, "removed");

  if (request.canBeUndone)
    entry.undos.push_back(std::move(undo));
  if (entry.undos.size() > maxUndos)
    entry.undos.erase(entry.undos.begin());
  return change;
}

Expected<note::Change> ServiceBook::rollBack(const std::string &name,
                                             const Plan &plan) {
  Entry &entry = entries.at(name);
  if (entry.undos.empty())
    return Error{"no command has changed " + quote(name) +
                 ", or all have been rolled back"};
  Undo undo = std::move(entry.undos.back());
  entry.undos.pop_back();
  if (!undo.planned)
    return note::Change{
        .planned = *plan.find(name), .removed = true, .text = "removed"};

  Service restored = *undo.service;
  if (undo.changedCode) {
    // What `specialize` recalled of earlier steps is out of date by now.
    ParamSet values = undo.planned->params;
    std::erase_if(values,
                  [](const Param &param) { return param.recalls.has_value(); });
    overlay(restored.params, values);
    note::Change change =
        addVersion(restored, &*undo.planned, plan.firstOrdinal);
    say(change, "as version " + std::to_string(restored.key.version) + " was");
    return change;
  }
  restored.key = entry.service->key;
  entry.service = std::make_shared<Service>(restored);
  note::Change change{*plan.find(name)};
  setParams(change, undo.overwritten);
  (void)applySettings(change, restored, settingsIn(*undo.planned, undo.command),
                      0);
  if (undo.command.action != Action::Set) {
    uint64_t pausedFrom =
        std::max(undo.planned->selection.pausedFrom, plan.firstOrdinal);
    change.planned.selection.pausedFrom = pausedFrom;
    say(change, pausedFrom > plan.firstOrdinal ? "started" : "paused");
  }
  return change;
}

} // namespace ds
