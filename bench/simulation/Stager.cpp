#include "bench/simulation/Stager.h"

#include <simgrid/s4u/Actor.hpp>

namespace ds::simulation {

Stager::Stager(const Network &network, const StagingConfig &config)
    : network(network), scheduler(config), memory{config.memoryBytes} {
  network.spawn([this] {
    simgrid::s4u::Actor::self()->daemonize();
    for (;;)
      doorbell.waitUntil(startPulls());
  });
}

void Stager::offer(int rank, int step, uint64_t sizeBytes,
                   Clock::duration interval) {
  open.push_back({.rank = rank,
                  .step = step,
                  .sizeBytes = sizeBytes,
                  .isDivisible = true,
                  .offered = now(),
                  .interval = interval,
                  .arrival = uint64_t(step),
                  .order = double(rank)});
  spendOnMessages(1);
  doorbell.ring();
}

void Stager::notePhases(int rank, PhaseProfile profile) {
  forecasts.insert_or_assign(rank, Forecast(std::move(profile), now()));
  spendOnMessages(1);
  doorbell.ring();
}

void Stager::spendOnMessages(uint64_t count) {
  messages += count;
  owedSeconds += double(count) * network.machine.messageSeconds;
}

void Stager::startQueued() {
  std::erase_if(queued, [&](const auto &piece) {
    bool isGentle = scheduler.isGentle(*piece.first, now());
    if (isGentle && std::exchange(isWindowTaken, true))
      return false;
    network.pull(piece.first->rank, piece.second, isGentle,
                 [this, piece, isGentle] {
                   isWindowTaken &= !isGentle;
                   land(piece.first, piece.second);
                 });
    return true;
  });
}

Instant Stager::startPulls() {
  // What else happens at this instant is decided on together.
  simgrid::s4u::this_actor::sleep_for(1e-6 + std::exchange(owedSeconds, 0));
  std::vector<std::list<PullRequest>::iterator> places;
  for (auto request = open.begin(); request != open.end(); ++request) {
    if (auto found = forecasts.find(request->rank); found != forecasts.end())
      request->forecast = &found->second;
    places.push_back(request);
  }
  std::vector<PullRequest> requests(open.begin(), open.end());
  memory.now = now();

  Instant began = Clock::now();
  PullDecision decision = scheduler.decide(requests, memory);
  decidingTime += Clock::now() - began;
  ++decisions;

  for (auto [chosen, bytes] : decision.grants) {
    auto request = places[chosen];
    if (!std::exchange(request->hasStarted, true))
      memory.usedBytes += request->sizeBytes;
    request->grantedBytes += bytes;
    queued.emplace_back(request, bytes);
  }
  startQueued();
  return decision.retryAt;
}

void Stager::land(std::list<PullRequest>::iterator request,
                  uint64_t sizeBytes) {
  request->landedBytes += sizeBytes;
  if (request->landedBytes == request->sizeBytes) {
    memory.usedBytes -= request->sizeBytes;
    lastLanded[request->step] = now();
    open.erase(request);
    spendOnMessages(1); // Its release.
  }
  doorbell.ring();
}

} // namespace ds::simulation
