// Keeps one stage's workers, deals its steps out to them, and measures it.
#pragma once

#include "runtime/pipeline/StageState.h"
#include "runtime/pipeline/WorkerProcess.h"
#include "runtime/sched/Balancer.h"

#include <deque>
#include <list>

namespace ds {

/// Which of the pool's places are taken. Each is on one of its hosts.
class TreeRanks {
public:
  explicit TreeRanks(const Pool &pool) : pool(pool), isTaken(pool.workers) {}

  /// None, unless so many are free.
  std::vector<uint32_t> take(uint32_t count);
  void free(const std::vector<uint32_t> &treeRanks);
  /// The words that start a process in each.
  std::vector<std::string>
  launcherFor(const std::vector<uint32_t> &treeRanks) const;
  std::vector<std::string>
  hostsOf(const std::vector<uint32_t> &treeRanks) const;

private:
  const Pool &pool;
  std::vector<bool> isTaken;
};

/// A step that is done, or has had its last try.
struct StepOutcome {
  int64_t step = 0;
  WorkResult report;
  double runSeconds = 0, latencySeconds = 0, totalSeconds = 0;
};

class LocalManager {
public:
  LocalManager(const StageFolder &folder, const Graph &graph,
               const Stage &stage, const StageState &stageState,
               TreeRanks &treeRanks)
      : stage(stage), folder(folder), graph(graph), stageState(stageState),
        treeRanks(treeRanks) {}

  /// `origin` is when a stager published the step.
  void enqueue(int64_t step, Instant origin, Instant now);
  /// Takes back the queued steps for which the stage has since been stopped.
  std::vector<int64_t> withdrawStopped();
  /// Hears the workers, and reaps those that have ended.
  std::vector<StepOutcome> collect(Instant now);
  /// Brings the workers nearer to the stage's share, and gives them steps. One
  /// that is to go finishes its step first, and only then frees its seat.
  void direct(Instant now, bool isWindingUp);

  bool hasWork() const;
  bool hasWorkers() const { return !crews.empty(); }
  /// Whether the workers are those of its share, and have started.
  bool isAtSize() const;
  StageLoad measure(Instant now) const;
  Json describe(Instant now) const;
  void addInterests(std::vector<pollfd> &interests) const;

  const Stage &stage;

private:
  struct Waiting {
    Instant origin, ready;
    uint32_t failures = 0;
  };

  /// A replica, or the whole MPI job.
  struct Crew {
    enum Phase : uint8_t { Starting, Idle, Busy, Leaving };

    std::unique_ptr<WorkerProcess> process;
    std::vector<uint32_t> treeRanks;
    Instant since; ///< Of its phase.
    Phase phase = Starting;
    int64_t step = -1;
    Waiting job;
  };

  uint32_t share() const { return stageState.shares.at(stage.name()).workers; }
  void launch(uint32_t size, Instant now);
  void hear(Crew &group, WorkResult report, Instant now);
  void lose(Crew &group, const std::string &why, Instant now);
  void finish(Crew &group, WorkResult report, Instant now);
  void failToStart(const std::string &why);
  void complain(const std::string &text);

  const StageFolder &folder;
  const Graph &graph;
  const StageState &stageState;
  TreeRanks &treeRanks;
  std::list<Crew> crews; ///< The one whose turn it is comes first.
  std::map<int64_t, Waiting> queue;
  std::vector<StepOutcome> outcomes;
  uint32_t failedStarts = 0, complaints = 0;
  /// Its workers cannot start, and are tried again only for a new step.
  bool isBroken = false;

  std::deque<Instant> origins; ///< Of the last few steps.
  Instant lastArrival;
  std::deque<double> workSeconds;
  double lastLatencySeconds = 0;
};

} // namespace ds
