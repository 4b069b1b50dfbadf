// Ranks that compute and exchange in lockstep, each with a tap's PhaseTracker.
// Offers and forecasts reach their stager at once.
#pragma once

#include "bench/simulation/Stager.h"

#include <deque>

namespace ds::simulation {

class Application {
public:
  Application(const Scenario &scenario, const StagingConfig &config,
              const Network &network, std::deque<Stager> &stagers);

  /// When each step was offered, and then when the next would have been.
  std::vector<Instant> outputTimes;
  std::vector<Clock::duration> exchangeTimes; ///< By iteration.
  uint64_t forecastsSent = 0;

private:
  struct Tap {
    int rank = 0;
    Stager *stager = nullptr;
    PhaseTracker phases;
    Instant checkAt = Instant::max();
  };

  void run();
  void writeStep();
  void correctPhases(Tap &tap);
  /// Stands for all the taps' progress threads.
  void watchPhases();

  const Workload &workload;
  const Network &network;
  bool usesPhases;
  std::vector<Tap> taps;
  Doorbell doorbell;
};

} // namespace ds::simulation
