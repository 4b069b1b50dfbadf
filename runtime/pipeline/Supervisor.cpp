#include "runtime/pipeline/Supervisor.h"

#include "runtime/journal/FolderAnchor.h"
#include "runtime/journal/RunHistory.h"
#include "runtime/pipeline/Manager.h"
#include "runtime/pipeline/StageState.h"
#include "runtime/store/Restart.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <cstdlib>
#include <sys/socket.h>
#include <unistd.h>

namespace ds {
namespace {

/// In a row, with nothing added to the ledger.
constexpr uint32_t maxRelaunches = 5;

/// Returns the stages whose correction is of no use, since it reads other
/// files.
std::vector<std::string> mend(Graph &graph, const Graph &corrected) {
  std::vector<std::string> unmended;
  // The run's hosts may be another job's by now.
  graph.pool.launcher = corrected.pool.launcher;
  graph.pool.hosts = corrected.pool.hosts;
  uint32_t needed = 0;
  for (Stage &stage : graph.stages) {
    if (const Stage *better = corrected.find(stage.name());
        better && encode(better->inputs) == encode(stage.inputs)) {
      stage.service = better->service;
      stage.action = better->action;
      stage.container = better->container;
      stage.signals = better->signals;
      graph.folder = corrected.folder;
    } else if (better) {
      unmended.push_back(stage.name());
    }
    needed += stage.container.workers;
  }
  uint32_t here =
      std::min(graph.pool.workers, std::thread::hardware_concurrency());
  graph.pool.workers = std::max(
      needed, corrected.stages.empty() ? here : corrected.pool.workers);
  return unmended;
}

/// Writes off what a restart has taken over. False if nothing else is left.
/// With `retries`, stages go back to their first size, and owe failed steps.
Expected<bool> reopen(const StageFolder &folder, const Graph &graph,
                      bool retries) {
  // A manager that has lost its `ds run` is on its way out.
  (void)awaitLock(folder.managerLock(), 0);
  StageState stageState(folder, graph);
  Expected<Flow::Changes> changes = stageState.readToEnd();
  if (!changes)
    return changes.error();
  bool isLeft = !changes->skipped.empty();
  isLeft |= std::ranges::any_of(changes->released, [&](const StageStep &file) {
    return access(folder.output.stepFile(file.name, file.step).c_str(), F_OK) ==
           0;
  });
  LedgerWriter ledger(folder.ledger(), /*syncs=*/true);
  if (retries)
    ledger.add(ledger::Reopened());
  Superseded superseded(folder.output, folder.run);
  for (const Stage &stage : graph.stages)
    for (int64_t step : stageState.flow.openSteps(stage.name())) {
      isLeft |= retries || (stageState.shares.at(stage.name()).workers > 0 &&
                            stageState.flow.steps(stage.name()).at(step) ==
                                Flow::State::Queued);
      if (std::ranges::any_of(stage.inputs, [&](const StageInput &input) {
            return superseded.contains(input.folder, step);
          }))
        ledger.add(ledger::Finished{
            {stage.name(), step}, Flow::State::Skipped, /*wasRun=*/false});
    }
  Status written = isLeft ? folder.writeGraph(graph) : Status();
  if (isLeft && written)
    written = ledger.commit();
  return written ? Expected<bool>(isLeft) : written.error();
}

Status runToEnd(const StageFolder &folder, const Graph &graph) {
  auto supervisor = Supervisor::start(folder, graph);
  if (!supervisor)
    return supervisor.error();
  (*supervisor)->drain();
  return {};
}

} // namespace

Expected<std::unique_ptr<Supervisor>>
Supervisor::start(const StageFolder &folder, const Graph &graph) {
  if (graph.stages.empty())
    return std::unique_ptr<Supervisor>();
  auto supervisor = std::make_unique<Supervisor>(folder);
  Status started = folder.writeGraph(graph);
  if (started)
    started = supervisor->launch();
  if (!started)
    return started.error();
  supervisor->keeper = std::thread(&Supervisor::keep, supervisor.get());
  return supervisor;
}

Supervisor::~Supervisor() {
  if (std::lock_guard lock(mutex); true) {
    isAbandoned = true;
    lifeline = {};
  }
  if (keeper.joinable())
    keeper.join();
}

Status Supervisor::launch() {
  Expected<FileDescriptor> socket = process.startWithLifeline(
      {installPrefix() / DS_LIBEXEC_DIR / "ds-stage-manager",
       absolutePath(folder.output.root), folder.run});
  if (!socket)
    return socket.error();
  lifeline = std::move(*socket);
  if (isDraining)
    send(lifeline.get(), &drainOrder, 1, MSG_NOSIGNAL);
  return {};
}

void Supervisor::keep() {
  for (RestartPolicy policy(folder.ledger(), maxRelaunches);;) {
    int status = process.wait();
    std::lock_guard lock(mutex);
    // One that fails by itself has said why, and a drain does not wait for that
    // to pass.
    isOver = status == 0 || (isDraining && status == EXIT_FAILURE) ||
             !FolderAnchor(folder.output, folder.run).holds();
    if (isOver || isAbandoned)
      return;
    bool givesUp = !policy.allowsAnother();
    warn("the pipeline's manager " + describeExit(status) +
         (givesUp ? ", and is not started again for now"
                  : ", and is started again"));
    if (givesUp)
      return;
    if (Status started = launch(); !started)
      return report(started.error());
  }
}

void Supervisor::drain() {
  if (std::lock_guard lock(mutex); true) {
    isDraining = true;
    send(lifeline.get(), &drainOrder, 1, MSG_NOSIGNAL);
  }
  keeper.join();
  // What stopped it while the application ran may have passed.
  if (!isOver && launch())
    keep();
  if (isOver)
    (void)writePrivateFile(folder.drainedMark(), "");
}

Status finishInterruptedStages(const OutputFolder &output, const Pool &pool,
                               const std::string &lastRun) {
  for (const std::string &run : output.runNames()) {
    StageFolder folder{output, run};
    if ((!lastRun.empty() && folder.run > lastRun) ||
        access(folder.root().c_str(), F_OK) != 0 ||
        access(folder.drainedMark().c_str(), F_OK) == 0)
      continue;
    Expected<RunHistory> history = RunHistory::read(output, folder.run);
    Expected<Graph> graph = history ? Graph::of(history->began) : Error{};
    if (!graph || graph->stages.empty())
      continue;
    // The run's hosts may be another job's by now.
    graph->pool.launcher = pool.launcher;
    graph->pool.hosts = pool.hosts;
    Expected<bool> isLeft = reopen(folder, *graph, /*retries=*/false);
    if (!isLeft)
      return isLeft.error();
    if (!*isLeft)
      (void)writePrivateFile(folder.drainedMark(), "");
    else if (Status done = runToEnd(folder, *graph); !done)
      return done;
  }
  return {};
}

Status recoverStages(const OutputFolder &output,
                     const std::optional<note::RunBegan> &corrected,
                     bool restarts,
                     const std::function<void(const StageFolder &)> &onDone) {
  Expected<Graph> better = corrected ? Graph::of(*corrected) : Graph();
  if (!better)
    return better.error();
  std::vector<std::string> runs = output.runNames();
  for (const std::string &run : runs) {
    StageFolder folder{output, run};
    // Recovery has already said so if a journal that matters cannot be read.
    Expected<RunHistory> history = RunHistory::read(output, folder.run);
    Expected<Graph> graph = history ? Graph::of(history->began) : Graph();
    if (!graph)
      return graph.error();
    if (graph->stages.empty())
      continue;
    std::vector<std::string> unmended = mend(*graph, *better);
    Expected<bool> isLeft = reopen(folder, *graph, /*retries=*/true);
    if (!isLeft)
      return isLeft.error();
    if (!*isLeft)
      continue;
    if (restarts && run == runs.back())
      if (Status marked = markAsRestart(output, folder.run); !marked)
        return marked;
    for (const std::string &name : unmended)
      warn(quote(name) + " now has another input than in the run " +
           folder.run + ", whose own version of it is therefore used");
    if (Status done = runToEnd(folder, *graph); !done)
      return done;
    onDone(folder);
  }
  return {};
}

} // namespace ds
