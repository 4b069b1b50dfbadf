// Runs runtime/sched on a simulated machine. Reads a Scenario as JSON, and
// prints what came of it.

#include "bench/simulation/Application.h"

#include <bit>
#include <iostream>
#include <numeric>
#include <simgrid/s4u/Engine.hpp>
#include <xbt/log.h>

using namespace ds;
using namespace ds::simulation;

namespace {

/// What the stagers' agreeing on one step adds to it, and how many messages the
/// lead has of that. As in JointOutputs.h, three rounds go up the tree and down
/// again; and each stager is given its turn to write, and reports back.
std::pair<double, uint64_t> costOfAgreeing(const Machine &machine) {
  uint64_t stagers =
      machine.copies * std::max(machine.ranks / machine.ranksPerStager, 1);
  uint64_t levels = std::bit_width(stagers - 1);
  uint64_t hops = 3 * 2 * levels, turns = 2 * (stagers - 1);
  return {double(hops) * (machine.latencySeconds + machine.messageSeconds) +
              double(turns) * machine.messageSeconds,
          hops + turns};
}

nlohmann::json summarize(const Scenario &scenario,
                         const Application &application,
                         const std::deque<Stager> &stagers) {
  const Workload &workload = scenario.workload;
  auto [agreeingSeconds, leadMessages] = costOfAgreeing(scenario.machine);
  const std::vector<Instant> &outputs = application.outputTimes;
  std::vector<double> pulledAfterSeconds;
  int lateSteps = 0;
  for (int step = workload.warmUpSteps;
       workload.blockBytes > 0 && step + 1 < std::ssize(outputs); ++step) {
    Instant pulled;
    for (const Stager &stager : stagers)
      pulled = std::max(pulled, stager.lastLanded.at(step));
    pulledAfterSeconds.push_back(inSeconds(pulled - outputs[step]));
    lateSteps += inSeconds(outputs[step + 1] - pulled) < agreeingSeconds;
  }
  auto exchanges =
      std::span(application.exchangeTimes)
          .subspan(workload.warmUpSteps * workload.iterationsPerStep);
  return {{"exchange_s",
           inSeconds(std::reduce(exchanges.begin(), exchanges.end())) /
               double(exchanges.size())},
          {"run_s", inSeconds(outputs.back() - outputs[workload.warmUpSteps])},
          {"pulled_after_s", pulledAfterSeconds},
          {"late_steps", lateSteps},
          {"forecasts", application.forecastsSent},
          {"tap_messages", stagers.front().messages},
          {"lead_messages", leadMessages},
          {"agreeing_s", agreeingSeconds},
          {"decisions", stagers.front().decisions},
          {"deciding_s", inSeconds(stagers.front().decidingTime)}};
}

} // namespace

int main(int argc, char **argv) {
  auto scenario = nlohmann::json::parse(std::cin).get<Scenario>();
  Expected<Config> config = parseConfig({"ds.toml", scenario.settings});
  if (!config) {
    std::cerr << config.error().message << '\n';
    return 1;
  }

  xbt_log_control_set("root.thresh:warning");
  simgrid::s4u::Engine engine(&argc, argv);
  // Plain fair sharing, without SimGrid's corrections for wide-area TCP; and
  // small stacks, since every piece in flight has an actor.
  for (const char *setting :
       {"network/model:CM02", "network/crosstraffic:0",
        "network/TCP-gamma:1e15", "contexts/stack-size:128",
        "contexts/guard-size:0"})
    simgrid::s4u::Engine::set_config(setting);

  Network network(scenario.machine);
  std::deque<Stager> stagers;
  for (int rank = 0; rank < scenario.machine.ranks;
       rank += scenario.machine.ranksPerStager)
    stagers.emplace_back(network, config->staging);
  Application application(scenario, config->staging, network, stagers);
  engine.run();
  std::cout << summarize(scenario, application, stagers) << '\n';
}
