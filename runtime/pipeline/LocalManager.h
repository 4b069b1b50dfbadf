// Keeps one stage's workers, deals its steps out to them, and measures it.
#pragma once

#include "runtime/pipeline/StageState.h"
#include "runtime/pipeline/WorkerProcess.h"
#include "runtime/sched/Balancer.h"
#include "runtime/support/Lists.h"

#include <deque>
#include <list>

namespace ds {

/// Which of the pool's places are taken. Each is on one of its hosts.
class Seats {
public:
  using List = std::vector<uint32_t>;

  explicit Seats(const Pool &pool)
      : pool(pool), vacant(countTo(pool.workers)) {}

  /// The lowest; none, unless so many are free.
  List take(uint32_t count);
  void free(const List &taken) { appendAll(vacant, taken); }
  /// The words that start a process in each.
  std::vector<std::string> launcherFor(const List &taken) const;
  std::vector<std::string> hostsOf(const List &taken) const;

private:
  const Pool &pool;
  List vacant;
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
               const Stage &stage, const StageState &stageState, Seats &seats)
      : stage(stage), folder(folder), graph(graph), stageState(stageState),
        seats(seats) {}

  /// `origin` is when a stager published the step.
  void enqueue(int64_t step, Instant origin, Instant now);
  /// Takes back the queued steps for which the stage has since been stopped.
  std::vector<int64_t> withdrawStopped();
  /// Hears the workers, and reaps those that have ended.
  std::vector<StepOutcome> collect(Instant now);
  /// Whether, since the last call, a program has failed after its last step.
  bool takeBadEnding() { return std::exchange(hasEndedBadly, false); }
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
    Seats::List seats;
    Instant since; ///< Of its phase.
    Phase phase = Starting;
    int64_t step = -1;
    Waiting job;
  };

  uint32_t share() const { return stageState.shares.at(stage.name()).workers; }
  void launch(uint32_t size, Instant now);
  void hear(Crew &crew, WorkResult report, Instant now);
  void lose(Crew &crew, const std::string &why, Instant now);
  void finish(Crew &crew, WorkResult report, Instant now);
  void failToStart(const std::string &why);
  void complain(const std::string &text);

  const StageFolder &folder;
  const Graph &graph;
  const StageState &stageState;
  Seats &seats;
  std::list<Crew> crews; ///< The one whose turn it is comes first.
  std::map<int64_t, Waiting> queue;
  std::vector<StepOutcome> outcomes;
  uint32_t failedStarts = 0, complaints = 0;
  /// Its workers cannot start, and are tried again only for a new step.
  bool isBroken = false;
  bool hasEndedBadly = false;

  std::deque<Instant> origins; ///< Of the last few steps.
  Instant lastArrival;
  std::deque<double> workSeconds;
  double lastLatencySeconds = 0;
};

} // namespace ds
