#include "runtime/journal/Replay.h"

#include <algorithm>

namespace ds {
namespace {

/// Carries ordinals over from the run that made a switch to this one.
struct Renumbering {
  uint64_t then = 0, now = 0; ///< The switch's first output.

  uint64_t operator()(uint64_t ordinal) const {
    if (ordinal == Selection::never)
      return ordinal;
    return ordinal >= then ? now + (ordinal - then)
                           : now - std::min(now, then - ordinal);
  }
};

/// False if the plan no longer has the version that was changed.
bool adapt(note::Change &change, const Plan &plan, Renumbering renumber,
           uint64_t heldFrom) {
  PlannedService &planned = change.planned;
  const PlannedService *current = plan.find(planned.key.name);
  if (!change.added && !(current && current->key == planned.key))
    return false;
  planned.selection.pausedFrom = renumber(planned.selection.pausedFrom);
  if (change.wokenFrom)
    change.wokenFrom = std::max(renumber(*change.wokenFrom), heldFrom);
  if (!change.added)
    planned.params = current->params;
  overlay(planned.params, change.assigned);
  if (!planned.grantedFrom)
    return true;
  if (!change.earlierParams.empty())
    planned.grantedFrom = renumber.now;
  else
    planned.grantedFrom =
        change.added ? renumber(*planned.grantedFrom) : current->grantedFrom;
  return true;
}

} // namespace

void Replay::take(const note::Switched &done) {
  if (done.isReplay) {
    hasInherited = true;
    upcoming = done.upcoming;
    earlierOutputs = done.plan ? done.plan->earlierOutputs : 0;
    return;
  }
  for (const note::Change &change : done.changes)
    if (change.isCommand())
      commanded.insert(change.planned.key.name);
}

void Replay::inherit(Inheritance inheritance) {
  hasInherited = true;
  earlierOutputs = inheritance.earlierOutputs;
  upcoming = std::move(inheritance.switches);
}

std::vector<note::Switched> Replay::remaining() const {
  std::vector<note::Switched> left = upcoming;
  for (note::Switched &each : left)
    std::erase_if(each.changes, [&](const note::Change &change) {
      return commanded.contains(change.planned.key.name);
    });
  std::erase_if(left, [](const auto &each) { return each.changes.empty(); });
  return left;
}

note::Switched Replay::next(const std::string &stream, Plan plan, Output output,
                            uint64_t heldFrom) const {
  plan.firstOrdinal = std::max(plan.firstOrdinal, output.ordinal);
  plan.earlierOutputs = earlierOutputs;
  note::Switched made{.stream = stream,
                      .firstOrdinal = plan.firstOrdinal,
                      .previousStep = output.previousStep,
                      .isReplay = true};
  for (note::Switched &each : remaining()) {
    if (each.previousStep >= output.step || !made.upcoming.empty()) {
      made.upcoming.push_back(std::move(each));
      continue;
    }
    for (note::Change &change : each.changes)
      if (adapt(change, plan, {each.firstOrdinal, plan.firstOrdinal},
                heldFrom)) {
        plan.enter(change.planned, change.removed);
        made.changes.push_back(std::move(change));
      }
  }
  plan.lastStep =
      made.upcoming.empty() ? INT64_MAX : made.upcoming.front().previousStep;
  made.plan = std::move(plan);
  return made;
}

} // namespace ds
