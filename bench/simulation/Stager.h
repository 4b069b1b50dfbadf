// A stager that does what its PullScheduler says. A block leaves its memory on
// landing: storage is not simulated.
#pragma once

#include "bench/simulation/Network.h"
#include "bench/simulation/Time.h"
#include "runtime/sched/PullScheduler.h"

#include <list>
#include <map>

namespace ds::simulation {

class Stager {
public:
  Stager(const Network &network, const StagingConfig &config);

  void offer(int rank, int step, uint64_t sizeBytes, Clock::duration interval);
  void notePhases(int rank, PhaseProfile profile);
  bool hasBlocksToPull() const { return !open.empty(); }

  std::map<int64_t, Instant> lastLanded; ///< By step.
  uint64_t decisions = 0, messages = 0;
  Clock::duration decidingTime{}; ///< Real, not simulated.

private:
  /// Returns when to decide again.
  Instant startPulls();
  /// Gentle pulls take the window in turn.
  void startQueued();
  void spendOnMessages(uint64_t count);
  void land(std::list<PullRequest>::iterator request, uint64_t sizeBytes);

  const Network &network;
  PullScheduler scheduler;
  PullState memory;
  std::list<PullRequest> open;
  std::list<std::pair<std::list<PullRequest>::iterator, uint64_t>> queued;
  bool isWindowTaken = false;
  double owedSeconds = 0;            ///< For messages that have come.
  std::map<int, Forecast> forecasts; ///< By rank.
  Doorbell doorbell;
};

} // namespace ds::simulation
