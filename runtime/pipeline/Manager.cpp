#include "runtime/pipeline/Manager.h"

#include "runtime/journal/FolderAnchor.h"
#include "runtime/mpi/Launcher.h"
#include "runtime/net/Channel.h"
#include "runtime/net/Steering.h"
#include "runtime/pipeline/Housekeeping.h"
#include "runtime/pipeline/LocalManager.h"
#include "runtime/pipeline/Scaling.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <fcntl.h>
#include <future>
#include <nlohmann/json.hpp>
#include <unistd.h>

namespace ds {
namespace {

/// A shared file system cannot say when the journal has grown.
constexpr Milliseconds tick(20);
constexpr Milliseconds statusInterval(100), balanceInterval(100);
constexpr Milliseconds commitRetryInterval(250);
constexpr std::chrono::seconds longDrain(5);

class Manager {
public:
  Manager(const StageFolder &folder, const Graph &graph, int lifeline)
      : folder(folder), graph(graph), lifeline(lifeline),
        stageState(folder, graph),
        ledger(folder.ledger(), std::ranges::any_of(graph.stages,
                                                    [](const Stage &stage) {
                                                      return stage.service.sync;
                                                    })),
        housekeeper(folder, graph, stageState.flow), seats(graph.pool) {
    for (const Stage &stage : graph.stages)
      locals.emplace_back(folder, graph, stage, stageState, seats);
  }

  Status run() {
    if (Status read = stageState.open(); !read)
      return read;
    Status sound;
    for (; sound && listen() && !(isWindingUp && !hasWorkers()); wait())
      sound = takeTurn(Clock::now());
    for (const Stage &stage : graph.stages)
      markOpenSteps(stage);
    writeStatus(Clock::now());
    locals.clear();
    housekeeper.tidyUp();
    return sound;
  }

private:
  bool hasWorkers() const {
    return std::ranges::any_of(locals, &LocalManager::hasWorkers);
  }

  LocalManager &localOf(const std::string &name) {
    return locals[graph.find(name) - graph.stages.data()];
  }

  /// False once the supervisor has gone.
  bool listen() {
    char order = 0;
    ssize_t got = read(lifeline, &order, 1);
    if (got == 1 && order == drainOrder && !drainBegan)
      drainBegan = Clock::now();
    return got != 0;
  }

  void wait() const {
    std::vector<pollfd> interests = {{lifeline, POLLIN, 0}};
    for (const LocalManager &local : locals)
      local.addInterests(interests);
    pollUntil(interests, Clock::now() + (isWindingUp ? Milliseconds(2) : tick));
  }

  void record(const ledger::Entry &entry) {
    ledger.add(entry);
    stageState.apply(entry);
    hasNews = true;
  }

  /// Nothing moves until it is recorded. A full disk may be cleared while the
  /// application runs, but the job's end does not wait for that.
  Status commit() {
    Status written = ledger.commit();
    if (written || drainBegan)
      return written;
    warn(written.error().message + "; the pipeline waits until it can");
    while (!written && listen() && !drainBegan) {
      std::vector<pollfd> interests = {{lifeline, POLLIN, 0}};
      pollUntil(interests, Clock::now() + commitRetryInterval);
      written = ledger.commit();
    }
    return written ? written : ledger.commit();
  }

  Status takeTurn(Instant now) {
    checkGuardedFolder();
    readJournals(now);
    for (LocalManager &local : locals) {
      for (StepOutcome &outcome : local.collect(now))
        finish(local.stage, outcome);
      if (local.takeBadEnding())
        record(ledger::EndedBadly{local.stage.name()});
    }
    answerRequests(
        folder, [&](const StageRequest &request) { return answer(request); });
    if (hasNews)
      skipStoppedSteps();
    Flow::Changes changes = std::exchange(hasNews, false)
                                ? stageState.flow.advance()
                                : Flow::Changes();
    for (const StageStep &task : changes.skipped)
      record(ledger::Finished{task, Flow::State::Skipped, /*wasRun=*/false});
    for (const StageStep &task : changes.queued)
      localOf(task.name).enqueue(task.step, originOf(task, now), now);
    balance(now);
    if (Status written = commit(); !written)
      return written;

    now = Clock::now();
    isWindingUp =
        drainBegan && !std::ranges::any_of(locals, &LocalManager::hasWork);
    for (LocalManager &local : locals)
      local.direct(now, isWindingUp);
    keepHouse(changes);
    passSignalsOn();
    if (now >= nextStatus)
      writeStatus(now);
    if (drainBegan && !isWindingUp && now > *drainBegan + longDrain &&
        !std::exchange(hasSaidItDrains, true))
      printDiagnostic("ds: waiting for the pipeline to finish; interrupt to "
                      "leave the rest to `ds recover`");
    return {};
  }

  /// Else what a stop leaves out would depend on how long the queue was.
  void skipStoppedSteps() {
    for (LocalManager &local : locals)
      for (int64_t step : local.withdrawStopped())
        record(ledger::Finished{finished.emplace_back(local.stage.name(), step),
                                Flow::State::Skipped, /*wasRun=*/false});
  }

  void readJournals(Instant now) {
    if (std::optional<StageState::News> news = stageState.readJournals()) {
      hasNews = true;
      for (const StageStep &file : news->published)
        if (std::ranges::count(graph.sources, file.name, &SourceService::name) >
            0)
          origins.try_emplace(file, now);
      for (const ledger::Turned &turn : news->turns)
        record(turn);
    }
    if (drainBegan && !std::exchange(isClosed, true)) {
      stageState.close();
      hasNews = true;
    }
  }

  Instant originOf(const StageStep &task, Instant now) const {
    const Stage *stage = graph.find(task.name);
    if (!stage)
      return origins.contains(task) ? origins.at(task) : now;
    for (const StageInput &input : stage->inputs)
      now = std::min(now, originOf({input.producer, task.step}, now));
    return now;
  }

  void finish(const Stage &stage, const StepOutcome &outcome) {
    const WorkResult &done = outcome.report;
    StageStep task{stage.name(), outcome.step};
    finished.push_back(task);
    if (!done.failure.empty())
      return record(
          ledger::Finished{task, Flow::State::Failed, true, done.failure});
    // Before the step, so that no kill can leave that without them.
    for (const std::string &event : done.signals) {
      for (const ledger::Turned &turn :
           stageState.turnsFor(event, outcome.step))
        record(turn);
      if (announced.insert(event).second)
        printDiagnostic("ds: service " + quote(stage.name()) + " signals " +
                        quote(event) + " at step " +
                        std::to_string(outcome.step));
      unsentSignals.push_back({.event = event, .step = outcome.step});
    }
    housekeeper.takeIn(stage, done);
    record(ledger::Finished{
        task, done.files.empty() ? Flow::State::Skipped : Flow::State::Stored,
        !done.lacksInput, "", done.summary.kept, done.summary.storedBytes,
        outcome.runSeconds, outcome.latencySeconds, outcome.totalSeconds,
        done.carry});
  }

  /// The stagers answer once every rank has agreed, which may take a while.
  void passSignalsOn() {
    if (drainBegan)
      unsentSignals.clear();
    if (unsentSignals.empty() ||
        (sending.valid() &&
         sending.wait_for(Milliseconds(0)) != std::future_status::ready))
      return;
    sending = std::async(std::launch::async,
                         [output = folder.output.root,
                          signals = std::exchange(unsentSignals, {})] {
                           for (const message::Signal &signal : signals)
                             (void)steer(output, signal);
                         });
  }

  void trade(const ledger::Traded &entry) {
    for (const Stage &stage : graph.stages)
      if (entry.shares.at(stage.name()).workers == 0 &&
          stageState.shares.at(stage.name()).workers > 0)
        newlyOffline.push_back(&stage);
    record(entry);
    nextStatus = {};
  }

  void balance(Instant now) {
    if (!graph.pool.isManaged || now < nextBalance ||
        !std::ranges::all_of(locals, &LocalManager::isAtSize))
      return;
    nextBalance = now + balanceInterval;
    std::vector<StageLoad> loads;
    for (const LocalManager &local : locals)
      loads.push_back(local.measure(now));
    std::optional<Trade> chosen =
        chooseTrade(loads, graph.pool.workers, /*mayTakeOffline=*/!drainBegan);
    if (!chosen)
      return;
    ledger::Traded entry{stageState.shares, chosen->why};
    for (size_t i = 0; i < loads.size(); ++i)
      entry.shares[loads[i].name].workers = chosen->workers[i];
    trade(entry);
    printDiagnostic("ds: note: " + entry.why);
  }

  Expected<std::string> answer(const StageRequest &request) {
    using Kind = StageRequest::Kind;
    if (!graph.find(request.stage))
      return Error{"there is no stage " + quote(request.stage)};
    std::string effect;
    if (request.kind == Kind::Pause || request.kind == Kind::Resume) {
      bool on = request.kind == Kind::Resume;
      int64_t from = stageState.flow.nextStep(request.stage);
      record(ledger::Turned{{request.stage, from}, on, 0, /*isCommand=*/true});
      effect = quote(request.stage) + (on ? " runs" : " is paused") +
               " from step " + std::to_string(from) + " on";
    } else if (auto entry = tradeByHand(graph, stageState.shares, request)) {
      trade(*entry);
      effect = entry->why;
    } else {
      return entry.error();
    }
    if (Status written = commit(); !written)
      return written.error();
    writeStatus(Clock::now());
    return effect;
  }

  void markOpenSteps(const Stage &stage) {
    for (int64_t step : stageState.flow.openSteps(stage.name()))
      housekeeper.mark(stage, step);
  }

  void keepHouse(const Flow::Changes &changes) {
    for (const Stage *stage : std::exchange(newlyOffline, {}))
      markOpenSteps(*stage);
    for (const StageStep &task : changes.queued)
      if (stageState.shares.at(task.name).workers == 0)
        housekeeper.mark(*graph.find(task.name), task.step);
    appendAll(finished, changes.skipped);
    for (const auto &[name, step] : std::exchange(finished, {})) {
      if (stageState.flow.openSteps(name).contains(step))
        housekeeper.mark(*graph.find(name), step);
      else
        housekeeper.updateMarks(*graph.find(name), step);
    }
    for (const StageStep &file : changes.released)
      housekeeper.release(file);
  }

  void writeStatus(Instant now) {
    nextStatus = now + statusInterval;
    Json stages = Json::array();
    uint32_t spares = graph.pool.workers;
    for (const LocalManager &local : locals) {
      stages.push_back(local.describe(now));
      spares -=
          std::min(spares, stageState.shares.at(local.stage.name()).workers);
    }
    std::string text = toLine({{"format", ledgerFormatVersion},
                               {"pid", getpid()},
                               {"workers", graph.pool.workers},
                               {"spare_workers", spares},
                               {"trades", stageState.trades},
                               {"stages", stages}});
    if (std::exchange(lastStatus, text) != text)
      (void)writePrivateFile(folder.status(), text);
  }

  const StageFolder &folder;
  const Graph &graph;
  const int lifeline;
  StageState stageState;
  LedgerWriter ledger;
  Housekeeper housekeeper;
  Seats seats;
  std::deque<LocalManager> locals; ///< In the graph's order.

  std::map<StageStep, Instant> origins;
  std::optional<Instant> drainBegan;
  bool hasNews = true, isClosed = false, isWindingUp = false;
  bool hasSaidItDrains = false;
  Instant nextBalance, nextStatus;
  std::string lastStatus;

  // These wait for the ledger to be committed.
  std::vector<StageStep> finished;
  std::vector<const Stage *> newlyOffline;
  std::vector<message::Signal> unsentSignals;
  std::future<void> sending;
  std::set<std::string> announced;
};

} // namespace

Status manageStages(const StageFolder &folder, int lifeline) {
  guardFolder(folder.output, folder.run);
  forgetOwnLaunch();
  leaveIndexAlone();
  fcntl(lifeline, F_SETFL, O_NONBLOCK);
  // The last manager may still be on its way out.
  Expected<FileDescriptor> lock = awaitLock(folder.managerLock(), 0);
  Expected<Graph> graph = lock ? folder.readGraph() : lock.error();
  return graph ? Manager(folder, *graph, lifeline).run() : graph.error();
}

} // namespace ds
