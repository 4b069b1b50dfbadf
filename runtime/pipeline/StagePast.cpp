#include "runtime/pipeline/StagePast.h"

#include "runtime/journal/RestartMark.h"
#include "runtime/pipeline/Ledger.h"
#include "runtime/store/Restart.h"

namespace ds {
namespace {

std::map<std::string, StagePast> readOneRun(const StageFolder &folder) {
  std::map<std::string, StagePast> all;
  // What cannot be read is not inherited.
  (void)readLedger(folder.ledger(), [&](const ledger::Entry &entry) {
    if (const auto *done = std::get_if<ledger::Finished>(&entry)) {
      StagePast &past = all[done->task.name];
      past.flow.steps.insert(done->task.step);
      if (!done->carry.empty())
        past.carries[done->task.step] = done->carry;
    } else if (const auto *turn = std::get_if<ledger::Turned>(&entry)) {
      Flow::Past &past = all[turn->from.name].flow;
      (turn->isCommand ? past.signals : past.commands).erase(turn->from.step);
      (turn->isCommand ? past.commands : past.signals)[turn->from.step] =
          turn->on;
    }
  });
  return all;
}

/// A run's steps take the place of earlier ones from its first on.
void append(StagePast &past, StagePast later) {
  if (!later.flow.steps.empty()) {
    int64_t first = *later.flow.steps.begin();
    auto cut = [&](auto &byStep) {
      byStep.erase(byStep.lower_bound(first), byStep.end());
    };
    cut(past.flow.steps);
    cut(past.carries);
    past.flow.signals.erase(past.flow.signals.upper_bound(first),
                            past.flow.signals.end());
  }
  if (auto &own = later.flow.commands; !own.empty())
    for (std::map<int64_t, bool> *turns :
         {&past.flow.commands, &past.flow.signals})
      turns->erase(turns->lower_bound(own.begin()->first), turns->end());
  past.flow.steps.merge(later.flow.steps);
  past.flow.commands.merge(later.flow.commands);
  past.flow.signals.merge(later.flow.signals);
  past.carries.merge(later.carries);
}

} // namespace

std::map<std::string, StagePast> readStagePasts(const StageFolder &folder,
                                                const Graph &graph) {
  std::map<std::string, StagePast> all;
  for (const std::string &run : folder.output.runNames()) {
    StageFolder earlier{folder.output, run};
    // Runs' names sort by age.
    Expected<Graph> then =
        earlier.run < folder.run ? earlier.readGraph() : Error{};
    if (!then)
      continue;
    for (auto &[name, past] : readOneRun(earlier)) {
      const Stage *old = then->find(name), *now = graph.find(name);
      if (!old || !now)
        continue;
      if (isAbandoned(folder.output, earlier.run))
        past = {{.commands = std::move(past.flow.commands)}};
      append(all[name], std::move(past));
      if (!old->service.doesTheSameAs(now->service))
        all[name].carries.clear();
      if (old->service.selection != now->service.selection)
        all[name].flow.commands = all[name].flow.signals = {};
    }
  }
  for (auto &[name, past] : all)
    past.flow.isRestart = isRestart(folder.output, folder.run);
  return all;
}

} // namespace ds
