#include "runtime/journal/Inheritance.h"

#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <functional>

namespace ds {
namespace {

/// Of the changes that sum up the state in which a run begins.
const std::string cause = "the launch before";

/// One stream of one earlier run.
class Ancestor {
public:
  Ancestor(RunHistory &history, const Heir &heir)
      : history(history), heir(heir), stream(heir.stream),
        ordinals(history.ordinals[stream]) {}

  int64_t firstStep() const {
    return ordinals.empty() ? INT64_MAX : ordinals.begin()->first;
  }

  /// The changes that held from after `ordinal`, if one is given, and before
  /// `endStep`; but not those that the job will bring about again by itself.
  std::vector<note::Switched> switchesAfter(std::optional<uint64_t> ordinal,
                                            int64_t endStep) const {
    std::vector<note::Switched> later;
    int64_t previousStep = ordinals.empty() ? -1 : firstStep() - 1;
    for (note::Switched each : history.switches) {
      if (each.stream != stream)
        continue;
      each.previousStep = previousStep =
          std::max(previousStep, each.previousStep);
      if (!ordinal || each.firstOrdinal > *ordinal)
        later.push_back(std::move(each));
    }
    if (history.replays.contains(stream))
      appendAll(later, history.replays.at(stream).remaining());
    for (note::Switched &each : later)
      std::erase_if(each.changes, [&](const note::Change &change) {
        return change.causeStep >= heir.first.step || change.cause == cause ||
               isEdited(change.planned.key.name);
      });
    std::erase_if(later, [&](const note::Switched &each) {
      return each.changes.empty() || each.previousStep >= endStep;
    });
    return later;
  }

  /// Adds the state before the heir's first output, and what followed it.
  void bequeath(Inheritance &to, int64_t endStep) const {
    uint64_t ordinal = outputsBefore(heir.first.step, to);
    uint64_t outputs = history.newestPlan(stream).earlierOutputs + ordinal;
    if (outputs == 0 && !heir.isRestart) {
      to.switches.clear();
      return;
    }
    to.earlierOutputs = outputs - std::min(outputs, heir.first.ordinal);
    std::vector<note::Switched> all = switchesAfter(ordinal, endStep);
    all.insert(all.begin(), stateAt(ordinal, to));
    to.switches.insert(to.switches.begin(), all.begin(), all.end());
  }

private:
  static ServiceRef configured(const note::RunBegan &run,
                               const std::string &stream,
                               const std::string &name) {
    for (ServiceRef &service : servicesOf(stream, run.services, run.sync))
      if (service->key.name == name)
        return service;
    return nullptr;
  }

  bool isEdited(const std::string &name) const {
    ServiceRef then = configured(history.began, stream, name),
               now = configured(heir.began, stream, name);
    if (!then || !now)
      return then || now || heir.stages.contains(name) ||
             std::ranges::any_of(heir.began.services, [&](const Service &each) {
               return each.key.name == name;
             });
    auto settings = [](const Service &each) {
      return std::tie(each.place, each.splitAfter, each.overhead,
                      each.selection, each.sync, each.compression, each.codecs,
                      each.keepLast, each.alsoVtkHdf, each.storesSeries,
                      each.storesInMemory, each.readers);
    };
    return !then->doesTheSameAs(*now) || settings(*then) != settings(*now);
  }

  /// Outputs that no journal heard of are taken to have been evenly spaced.
  uint64_t outputsBefore(int64_t step, Inheritance &to) const {
    auto next = ordinals.lower_bound(step);
    if (next != ordinals.end() && next->first == step)
      return next->second;
    auto last = std::prev(next);
    auto strideOf = [](auto a, auto b) {
      return (b->first - a->first) /
             std::max<int64_t>(int64_t(b->second - a->second), 1);
    };
    int64_t gap = step - last->first;
    if (next != ordinals.end())
      return std::min(next->second,
                      last->second + 1 +
                          (gap - 1) /
                              std::max<int64_t>(strideOf(last, next), 1));
    int64_t stride =
        last == ordinals.begin() ? 0 : strideOf(std::prev(last), last);
    if (!history.wasKilled() || stride == 0 || gap % stride != 0 ||
        gap == stride)
      return last->second + 1;
    to.diagnostics.push_back(
        "ds: warning: " + quote(stream) + " goes on at step " +
        std::to_string(step) + ", but the launch before was killed with " +
        "nothing stored after step " + std::to_string(last->first));
    return last->second + gap / stride;
  }

  /// By service, the last command up to that output.
  std::map<std::string, const note::Change *>
  lastCommands(uint64_t ordinal) const {
    std::map<std::string, const note::Change *> last;
    for (const note::Switched &done : history.switches)
      for (const note::Change &change : done.changes)
        if (done.stream == stream && done.firstOrdinal <= ordinal &&
            change.isCommand())
          last[change.planned.key.name] = &change;
    return last;
  }

  std::vector<ParamAssignment> assignmentsAt(const Service &service,
                                             uint64_t ordinal) const {
    std::vector<ParamAssignment> given = service.assignments;
    for (const note::Switched &done : history.switches)
      for (const note::Change &change : done.changes)
        if (done.firstOrdinal <= ordinal && change.assignments &&
            change.planned.key == service.key)
          given = *change.assignments;
    return given;
  }

  void addParams(note::Change &change, const Service &service,
                 uint64_t ordinal) const {
    change.assigned = history.paramsBefore(service, ordinal, 1);
    for (uint32_t distance = 1; service.specializes && distance <= service.lag;
         ++distance)
      change.earlierParams.push_back(
          history.paramsBefore(service, ordinal, distance));
  }

  /// `ds rollback` then goes back to what ds.toml says.
  void markAsCommand(note::Change &change) const {
    const std::string &name = change.planned.key.name;
    note::Undo &undo =
        change.undo.emplace(note::Undo{{name}, /*changedCode=*/true});
    if (ServiceRef service = configured(heir.began, stream, name)) {
      undo.service = *service;
      undo.planned = PlannedService::of(*service, 0);
    }
  }

  note::Switched stateAt(uint64_t ordinal, Inheritance &to) const {
    note::Switched state{stream, ordinal};
    std::map<std::string, const note::Change *> commands =
        lastCommands(ordinal);
    for (const auto &[service, planned] : history.versionsAt(stream, ordinal)) {
      const std::string &name = service->key.name;
      ServiceRef now = configured(heir.began, stream, name);
      note::Change change{
          .planned = planned, .text = "goes on", .cause = cause};
      if (isEdited(name)) {
        // Such as a new `every`, which leaves the meaning of params as it was.
        if (!now || !now->doesTheSameAs(*service) || commands.contains(name) ||
            now->key != service->key)
          continue;
        change.planned = PlannedService::of(*now, ordinal);
      } else if (!now || now->key != service->key) {
        change.added = *service;
      }
      addParams(change, *service, ordinal);
      change.assignments = assignmentsAt(*service, ordinal);
      if (commands.contains(name))
        markAsCommand(change);
      if (service->specializes || change.isCommand() || change.added ||
          change.assigned != service->params ||
          change.planned.selection != now->selection)
        state.changes.push_back(std::move(change));
    }
    for (const auto &[name, last] : commands) {
      if (isEdited(name)) {
        to.diagnostics.push_back(
            "ds: note: " + quote(name) +
            " has been edited in ds.toml, so what was pushed or set for it "
            "no longer holds");
      } else if (last->removed && configured(heir.began, stream, name)) {
        Service service = *configured(heir.began, stream, name);
        markAsCommand(state.changes.emplace_back(
            note::Change{.planned = PlannedService::of(service, ordinal),
                         .removed = true,
                         .text = "removed",
                         .cause = cause,
                         .assignments = service.assignments}));
      }
    }
    return state;
  }

  const RunHistory &history;
  const Heir &heir;
  const std::string &stream;
  const std::map<int64_t, uint64_t> &ordinals;
};

/// It was killed before it had inherited, or all its steps were refused.
bool hasStoredNothing(RunHistory &run, const std::string &stream) {
  bool hasFailed = false;
  for (auto [step, ordinal] : run.ordinals[stream])
    for (const DueService &due : run.servicesAt(stream, ordinal, step))
      if (const auto *word = run.lastWord(due.service->key.name, step)) {
        if (word->complete)
          return false;
        hasFailed = true;
      }
  return hasFailed || run.replays[stream].awaitsInheritance();
}

void noteCommands(Inheritance &found) {
  std::set<std::string> names;
  for (const note::Switched &each : found.switches)
    for (const note::Change &change : each.changes)
      if (change.isCommand() && names.insert(change.planned.key.name).second)
        found.diagnostics.push_back(
            "ds: note: what was pushed or set for " +
            quote(change.planned.key.name) +
            " in an earlier launch still holds; to start it afresh, edit it "
            "in ds.toml or use `ds rollback`");
}

} // namespace

EarlierRuns runsBefore(const OutputFolder &output, const std::string &run) {
  return [output, run,
          names = output.runNames()]() mutable -> std::optional<RunHistory> {
    while (!names.empty()) {
      std::string name = std::move(names.back());
      names.pop_back();
      // Runs' names sort by age.
      if (Expected<RunHistory> history =
              name < run ? RunHistory::read(output, name) : Error{})
        return std::move(*history);
    }
    return std::nullopt;
  };
}

Inheritance findInheritance(const Heir &heir, const EarlierRuns &earlier) {
  Inheritance found;
  // From here on, a later run has done the steps of the one at hand again.
  int64_t endStep = INT64_MAX;
  while (std::optional<RunHistory> history = earlier()) {
    if (history->abandoned ||
        (history->began.follows && hasStoredNothing(*history, heir.stream))) {
      // What it inherited comes from the runs before it, and must come once.
      history->ordinals.erase(heir.stream);
      history->replays.erase(heir.stream);
      std::erase_if(history->switches, std::mem_fn(&note::Switched::isReplay));
    }
    Ancestor ancestor(*history, heir);
    if (ancestor.firstStep() <= std::min(heir.first.step, INT64_MAX - 1)) {
      ancestor.bequeath(found, endStep);
      noteCommands(found);
      return found;
    }
    // The heir goes back to before this run began.
    std::vector<note::Switched> later =
        ancestor.switchesAfter(std::nullopt, endStep);
    found.switches.insert(found.switches.begin(), later.begin(), later.end());
    endStep = std::min(endStep, ancestor.firstStep());
  }
  if (!heir.isRestart)
    found.switches.clear();
  noteCommands(found);
  return found;
}

} // namespace ds
