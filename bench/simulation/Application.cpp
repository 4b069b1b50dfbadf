#include "bench/simulation/Application.h"

#include <algorithm>
#include <simgrid/s4u/Actor.hpp>

namespace ds::simulation {

namespace s4u = simgrid::s4u;

Application::Application(const Scenario &scenario, const StagingConfig &config,
                         const Network &network, std::deque<Stager> &stagers)
    : workload(scenario.workload), network(network),
      usesPhases(config.usesPhases()) {
  for (int rank = 0; rank < scenario.machine.ranks; ++rank)
    taps.push_back({rank, &stagers[rank / scenario.machine.ranksPerStager]});
  network.spawn([this] { run(); });
  network.spawn([this] { watchPhases(); });
}

void Application::run() {
  for (double computeSeconds : workload.computeSeconds) {
    for (Tap &tap : taps) {
      tap.phases.beginIteration();
      tap.phases.beginCompute(now());
    }
    // An output comes a little way into its phase.
    s4u::this_actor::sleep_for(computeSeconds / 20);
    if (exchangeTimes.size() % workload.iterationsPerStep == 0)
      writeStep();
    s4u::this_actor::sleep_for(computeSeconds * 19 / 20);
    for (Tap &tap : taps)
      if (tap.phases.endCompute(now()))
        correctPhases(tap);
    Instant began = now();
    network.exchange(workload.partners, workload.messageBytes);
    exchangeTimes.push_back(now() - began);
  }
  outputTimes.push_back(now());
  while (std::ranges::any_of(
      taps, [](const Tap &tap) { return tap.stager->hasBlocksToPull(); }))
    s4u::this_actor::sleep_for(workload.computeSeconds.back());
}

void Application::writeStep() {
  int step = int(outputTimes.size());
  Clock::duration interval =
      step > 0 ? now() - outputTimes.back() : Clock::duration();
  outputTimes.push_back(now());
  if (workload.blockBytes == 0)
    return;
  for (Tap &tap : taps) {
    tap.stager->offer(tap.rank, step, workload.blockBytes, interval);
    correctPhases(tap);
    tap.checkAt = usesPhases ? now() : Instant::max();
  }
  doorbell.ring();
}

void Application::correctPhases(Tap &tap) {
  if (!usesPhases || !tap.stager->hasBlocksToPull())
    return;
  if (std::optional<PhaseProfile> profile = tap.phases.correction(now())) {
    ++forecastsSent;
    tap.stager->notePhases(tap.rank, std::move(*profile));
  }
}

void Application::watchPhases() {
  s4u::Actor::self()->daemonize();
  for (;;) {
    Instant next = Instant::max(), woken = now();
    for (Tap &tap : taps) {
      if (tap.checkAt <= woken) {
        correctPhases(tap);
        tap.checkAt = tap.stager->hasBlocksToPull()
                          ? tap.phases.nextCheck(woken)
                          : Instant::max();
      }
      next = std::min(next, tap.checkAt);
    }
    doorbell.waitUntil(next);
  }
}

} // namespace ds::simulation
