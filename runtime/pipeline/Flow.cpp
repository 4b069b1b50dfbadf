#include "runtime/pipeline/Flow.h"

#include <algorithm>

namespace ds {

Flow::Flow(const Graph &graph) {
  for (const SourceService &source : graph.sources)
    nodes[source.name].stream = source.stream;
  for (const Stage &stage : graph.stages) {
    Node &node = nodes[stage.name()];
    node.stage = &stage;
    node.turns[INT64_MIN] =
        stage.service.selection.pausedFrom == Selection::never;
    for (const StageInput &input : stage.inputs)
      nodes[input.producer].readers.push_back(stage.name());
  }
  for (auto &[name, node] : nodes)
    node.isKept = graph.isStored(name);
}

void Flow::take(const note::Note &entry) {
  if (const auto *settled = std::get_if<note::CommitWatermark>(&entry)) {
    int64_t &last = settledSteps.try_emplace(settled->stream, -1).first->second;
    last = std::max(last, settled->lastStep);
  } else if (const auto *late = std::get_if<note::Overdue>(&entry)) {
    overdue.insert({late->stream, late->step});
  } else if (const auto *file = std::get_if<note::Published>(&entry)) {
    auto found = nodes.find(file->service.name);
    if (found != nodes.end() && !found->second.stage &&
        (file->complete || !found->second.states.contains(file->step)))
      enter(found->second, file->step,
            file->complete ? State::Stored : State::Failed);
  }
}

void Flow::set(const StageStep &task, State state) {
  if (auto found = nodes.find(task.name);
      found != nodes.end() && found->second.stage)
    enter(found->second, task.step, state);
}

void Flow::goOnFrom(Node &node, int64_t firstStep) {
  Past &past = node.past;
  node.earlierSteps =
      std::distance(past.steps.begin(), past.steps.lower_bound(firstStep));
  if (node.earlierSteps == 0 && !past.isRestart)
    return;
  // Later signals will be given again.
  past.signals.erase(past.signals.upper_bound(firstStep), past.signals.end());
  // From this run's own first turn on, its word is the last.
  int64_t end =
      node.turns.size() > 1 ? std::next(node.turns.begin())->first : INT64_MAX;
  for (std::map<int64_t, bool> *turns : {&past.commands, &past.signals}) {
    node.turns.insert(turns->begin(), turns->lower_bound(end));
    turns->clear();
  }
}

void Flow::enter(Node &node, int64_t step, State state) {
  if (node.states.empty() || step < node.states.begin()->first)
    goOnFrom(node, step);
  auto isDecided = [](State each) { return each != State::Waiting; };
  State before = node.states.try_emplace(step, State::Waiting).first->second;
  node.states[step] = state;
  node.decided += isDecided(state) - isDecided(before);
  if (isDecided(state))
    node.lastDecided = std::max(node.lastDecided, step);
  auto list = [&](std::set<int64_t> &steps, bool belongs) {
    belongs ? void(steps.insert(step)) : void(steps.erase(step));
  };
  list(node.waiting, state == State::Waiting);
  list(node.moving, state == State::Waiting || state == State::Queued);
  list(node.open, state != State::Stored && state != State::Skipped);
  if (state != State::Stored)
    return;
  if (!node.isKept)
    node.held.insert(step);
  for (const std::string &name : node.readers)
    if (Node &reader = nodes.at(name); !reader.states.contains(step))
      enter(reader, step, State::Waiting);
}

void Flow::turn(const std::string &stage, int64_t from, bool on) {
  if (auto found = nodes.find(stage); found != nodes.end())
    found->second.turns[from] = on;
}

bool Flow::isOn(const std::string &stage, int64_t step) const {
  return std::prev(nodes.at(stage).turns.upper_bound(step))->second;
}

int64_t Flow::nextStep(const std::string &stage) const {
  int64_t last = nodes.at(stage).lastDecided;
  return last + (last < INT64_MAX);
}

Flow::Outlook Flow::outlook(const std::string &name, int64_t step) const {
  const Node &node = nodes.at(name);
  if (auto found = node.states.find(step); found != node.states.end())
    return found->second == State::Stored    ? Outlook::Stored
           : found->second == State::Skipped ? Outlook::Never
                                             : Outlook::Pending;
  bool isRuledOut =
      node.stage ? std::ranges::any_of(node.stage->inputs,
                                       [&](const StageInput &input) {
                                         return outlook(input.producer, step) ==
                                                Outlook::Never;
                                       })
                 : hasPassed(name, step) &&
                       (isClosed || !overdue.contains({node.stream, step}));
  return isRuledOut ? Outlook::Never : Outlook::Pending;
}

bool Flow::hasPassed(const std::string &name, int64_t step) const {
  const Node &node = nodes.at(name);
  if (!node.stage) {
    auto settled = settledSteps.find(node.stream);
    return isClosed ||
           (settled != settledSteps.end() && settled->second >= step);
  }
  return (node.moving.empty() || *node.moving.begin() > step) &&
         std::ranges::all_of(node.stage->inputs, [&](const StageInput &input) {
           return hasPassed(input.producer, step);
         });
}

std::optional<Flow::State> Flow::decide(const Node &node, int64_t step) const {
  const Stage &stage = *node.stage;
  bool isReady = true;
  for (const StageInput &input : stage.inputs) {
    Outlook each = outlook(input.producer, step);
    if (each == Outlook::Never)
      return State::Skipped;
    isReady &= each == Outlook::Stored;
  }
  if (!isReady ||
      !std::ranges::all_of(stage.watched, [&](const std::string &name) {
        return hasPassed(name, step);
      }))
    return std::nullopt;
  const Selection &selection = stage.service.selection;
  uint64_t ordinal =
      selection.every == 1 ? 0
      : step > node.lastDecided
          ? node.decided
          : std::distance(node.states.begin(), node.states.find(step));
  return isOn(stage.name(), step) && selection.steps.contains(step) &&
                 (node.earlierSteps + ordinal) % selection.every == 0
             ? State::Queued
             : State::Skipped;
}

Flow::Changes Flow::advance() {
  Changes changes;
  for (bool hasMoved = true; std::exchange(hasMoved, false);)
    for (auto &[name, node] : nodes)
      for (auto next = node.waiting.begin(); next != node.waiting.end();) {
        int64_t step = *next++;
        std::optional<State> state = decide(node, step);
        if (!state)
          continue;
        enter(node, step, *state);
        (state == State::Queued ? changes.queued : changes.skipped)
            .push_back({name, step});
        hasMoved = true;
      }
  for (auto &[name, node] : nodes)
    for (auto next = node.held.begin(); next != node.held.end();) {
      int64_t step = *next++;
      if (std::ranges::any_of(node.readers, [&](const std::string &reader) {
            return outlook(reader, step) == Outlook::Pending;
          }))
        continue;
      node.held.erase(step);
      changes.released.push_back({name, step});
    }
  return changes;
}

std::vector<std::string> Flow::owedOn(const StageStep &file) const {
  std::vector<std::string> owed;
  for (const std::string &reader : nodes.at(file.name).readers) {
    if (outlook(reader, file.step) != Outlook::Pending)
      continue;
    std::vector<std::string> more = owedOn({reader, file.step});
    more.insert(more.begin(), reader);
    for (std::string &name : more)
      if (std::ranges::count(owed, name) == 0)
        owed.push_back(std::move(name));
  }
  return owed;
}

} // namespace ds
