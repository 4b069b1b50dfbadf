#include "runtime/stager/planner/PlanEditor.h"

#include "runtime/reduce/Bins.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

using Action = Reconfiguration::Action;

constexpr size_t maxUndos = 64;

void say(note::Change &change, const std::string &text) {
  change.text += (change.text.empty() ? "" : ", ") + text;
}

Status setPlace(note::Change &change, const Service &service,
                const Place &place) {
  if (service.specializes && service.hasLagZero &&
      place.kind != Placement::Stager)
    return Error{"the service " + quote(service.key.name) +
                 " has lag = 0, and so can run only in the stager"};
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
                     const Reconfiguration &wanted, int32_t ranks) {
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
Reconfiguration settingsIn(const PlannedService &planned,
                           const Reconfiguration &command) {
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

/// Returns how many held outputs that is.
uint64_t wake(note::Change &change, const Request &request, const Plan &plan,
              uint64_t heldFrom) {
  uint64_t firstOrdinal = plan.firstOrdinal;
  const Selection &selection = change.planned.selection;
  if (selection.history == 0)
    return 0;
  uint64_t end = std::min(request.asOf.value_or(firstOrdinal), firstOrdinal);
  change.wokenFrom =
      std::max(end - std::min<uint64_t>(end, selection.history), heldFrom);
  auto takenBefore = [&](uint64_t ordinal) {
    ordinal += plan.earlierOutputs;
    return ordinal == 0 ? 0 : (ordinal - 1) / std::max(selection.every, 1U) + 1;
  };
  uint64_t first = std::max(*change.wokenFrom, selection.pausedFrom);
  return takenBefore(firstOrdinal) - takenBefore(std::min(first, firstOrdinal));
}

void start(note::Change &change, const Request &request, const Plan &plan,
           uint64_t heldFrom) {
  uint64_t held = wake(change, request, plan, heldFrom);
  say(change, "started" + (held ? " with " + plural(held, "held output") : ""));
}

void resume(note::Change &change, const Request &request, const Plan &plan,
            uint64_t heldFrom) {
  uint64_t firstOrdinal = plan.firstOrdinal;
  start(change, request, plan, heldFrom);
  Selection &selection = change.planned.selection;
  uint64_t end = Selection::never;
  if (std::optional<uint32_t> outputs = request.reconfiguration->outputs) {
    uint64_t from = selection.history > 0 ? request.asOf.value_or(firstOrdinal)
                                          : firstOrdinal;
    end = std::max(std::min(from, firstOrdinal) + *outputs, firstOrdinal);
  }
  // An event never cuts short what a user or an earlier event began.
  selection.pausedFrom =
      request.canBeUndone ? end : std::max(selection.pausedFrom, end);
  if (selection.pausedFrom != Selection::never)
    say(change, "until output " + std::to_string(selection.pausedFrom));
}

/// What `specialize` recalls of earlier steps belongs to one version alone.
ParamSet withoutRecalls(ParamSet params) {
  std::erase_if(params,
                [](const Param &param) { return param.recalls.has_value(); });
  return params;
}

/// An operator that a push leaves as it was keeps what `specialize` has set.
Service carryParams(Service pushed, const Service &old, ParamSet values,
                    const std::vector<ParamAssignment> &given) {
  auto sourceOf = [](const Service &service, const std::string &op) {
    std::vector<std::string> texts;
    for (const OperatorSource &source : service.program.operators)
      if (source.name == op) {
        texts.push_back(source.file.text);
        for (const SourceFile &included : source.includes)
          texts.push_back(included.text);
      }
    return texts;
  };
  std::erase_if(values, [&](const Param &param) {
    return sourceOf(pushed, param.op) != sourceOf(old, param.op);
  });
  overlay(pushed.params, withoutRecalls(std::move(values)));
  for (const ParamAssignment &assignment : given)
    (void)assign(pushed.params, assignment);
  return pushed;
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

void count(const EventCount &event, Plan &plan) {
  auto found = std::ranges::find(plan.events, event.name, &EventCount::name);
  if (found == plan.events.end())
    plan.events.push_back(event);
  else
    found->count = std::max(found->count, event.count);
}

} // namespace

PlanEditor::PlanEditor(const std::vector<ServiceRef> &services) {
  for (const ServiceRef &service : services)
    entries[service->key.name] = {service};
}

ServiceRef PlanEditor::newest(const std::string &name) const {
  return entries.contains(name) ? entries.at(name).service : nullptr;
}

Expected<std::vector<note::Change>>
PlanEditor::apply(const Request &request, Plan &plan,
                  const Circumstances &circumstances) {
  std::vector<note::Change> changes;
  if (request.reconfiguration) {
    Expected<note::Change> change =
        request.reconfiguration->action == Action::RollBack
            ? rollBack(request, plan, circumstances.heldFrom)
            : amend(request, plan, circumstances);
    if (!change)
      return change.error();
    change->rollsBack = request.reconfiguration->action == Action::RollBack;
    change->assignments = newest(request.reconfiguration->service)->assignments;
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
  if (request.event)
    count(*request.event, plan);
  for (note::Change &change : changes) {
    change.cause = request.cause;
    change.causeStep = request.causeStep;
    plan.enter(change.planned, change.removed);
  }
  return changes;
}

void PlanEditor::remember(Entry &entry, note::Undo undo) {
  entry.undos.push_back(std::move(undo));
  if (entry.undos.size() > maxUndos)
    entry.undos.erase(entry.undos.begin());
}

void PlanEditor::recall(const note::Change &change) {
  if (!change.assignments ||
      (!change.added && !newest(change.planned.key.name)))
    return;
  Entry &entry = entries[change.planned.key.name];
  Service service = change.added ? *change.added : *entry.service;
  service.assignments = *change.assignments;
  entry.service = std::make_shared<Service>(std::move(service));
  if (change.undo)
    remember(entry, *change.undo);
  if (change.rollsBack && !entry.undos.empty())
    entry.undos.pop_back();
}

std::optional<note::Change> PlanEditor::wakeOnly(const Request &request,
                                                 const Plan &plan,
                                                 uint64_t heldFrom) {
  if (!request.reconfiguration ||
      request.reconfiguration->action != Action::Resume ||
      !plan.find(request.reconfiguration->service))
    return std::nullopt;
  note::Change change{.planned = *plan.find(request.reconfiguration->service),
                      .cause = request.cause};
  uint64_t held = wake(change, request, plan, heldFrom);
  change.text = "given " + plural(held, "held output") + ", but not started";
  return held > 0 ? std::optional(change) : std::nullopt;
}

/// It goes on where the version `before` ran, if its chain allows.
note::Change PlanEditor::addVersion(Service service,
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

Expected<note::Change> PlanEditor::amend(const Request &request,
                                         const Plan &plan,
                                         const Circumstances &circumstances) {
  const Reconfiguration &wanted = *request.reconfiguration;
  const PlannedService *before = plan.find(wanted.service);
  if (!before && !request.pushed)
    return Error{"the service " + quote(wanted.service) +
                 " has been removed; `ds rollback` brings it back"};
  note::Undo undo{wanted, request.pushed || wanted.action == Action::Remove};
  if (ServiceRef service = newest(wanted.service))
    undo.service = *service;
  if (before)
    undo.planned = *before;
  std::optional<Service> pushed = request.pushed;
  if (before && circumstances.newestParams.contains(before->key))
    undo.planned->params = circumstances.newestParams.at(before->key);
  if (before && pushed)
    pushed = carryParams(*pushed, *undo.service, undo.planned->params,
                         wanted.params);
  note::Change change = pushed ? addVersion(*pushed, before, plan.firstOrdinal)
                               : note::Change{*before};
  Entry &entry = entries.at(wanted.service);

  if (!request.pushed && !wanted.params.empty()) {
    Expected<ParamSet> values = assignAll(before->params, wanted.params);
    if (!values)
      return values.error();
    ParamSet all = undo.planned->params;
    overlay(all, *values);
    if (Status bounded = checkBounds(entry.service->program.reduction, all);
        !bounded)
      return bounded.error();
    undo.overwritten = *values;
    overlay(undo.overwritten, undo.planned->params);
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
    resume(change, request, plan, circumstances.heldFrom);
  if (wanted.action == Action::Pause || (!before && wanted.history > 0U)) {
    uint64_t &pausedFrom = change.planned.selection.pausedFrom;
    pausedFrom = std::min(pausedFrom, plan.firstOrdinal);
    say(change, "paused");
  }
  change.removed = wanted.action == Action::Remove;
  if (change.removed)
    say(change, "removed");

  if (request.canBeUndone)
    remember(entry, change.undo.emplace(std::move(undo)));
  return change;
}

Expected<note::Change> PlanEditor::rollBack(const Request &request,
                                            const Plan &plan,
                                            uint64_t heldFrom) {
  const std::string &name = request.reconfiguration->service;
  Entry &entry = entries.at(name);
  if (entry.undos.empty())
    return Error{"no command has changed " + quote(name) +
                 ", or all have been rolled back"};
  note::Undo undo = std::move(entry.undos.back());
  entry.undos.pop_back();
  if (!undo.planned)
    return note::Change{
        .planned = *plan.find(name), .removed = true, .text = "removed"};

  Service restored = *undo.service;
  const PlannedService *current = plan.find(name);
  note::Change change;
  if (undo.changedCode) {
    overlay(restored.params, withoutRecalls(undo.planned->params));
    change = addVersion(restored, &*undo.planned, plan.firstOrdinal);
    say(change, "as version " + std::to_string(restored.key.version) + " was");
    // An event may have started or stopped it since.
    if (current)
      change.planned.selection.pausedFrom = current->selection.pausedFrom;
  } else {
    restored.key = entry.service->key;
    entry.service = std::make_shared<Service>(restored);
    change = {*current};
    setParams(change, undo.overwritten);
    (void)applySettings(change, restored,
                        settingsIn(*undo.planned, undo.command), 0);
  }
  if (undo.command.action == Action::Pause ||
      undo.command.action == Action::Resume) {
    uint64_t pausedFrom =
        std::max(undo.planned->selection.pausedFrom, plan.firstOrdinal);
    if (pausedFrom > plan.firstOrdinal)
      start(change, request, plan, heldFrom);
    else
      say(change, "paused");
    change.planned.selection.pausedFrom = pausedFrom;
  }
  return change;
}

} // namespace ds
