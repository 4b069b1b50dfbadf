// What is simulated. scenarios.py gives the values.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace ds::simulation {

struct Machine {
  int ranks = 0, ranksPerNode = 0, ranksPerStager = 0;
  double nodeBytesPerSecond = 0; ///< In each direction; a stager's too.
  double coreBytesPerSecond = 0; ///< Shared by all that the ranks send.
  double latencySeconds = 0;
  /// A queue serves each sender in proportion to its bytes in flight. What a
  /// node sends to another has one share, and a pull one for every `shareBytes`
  /// of its window.
  uint64_t shareBytes = 0, pullWindowBytes = 0;
  /// The machine is so many copies of what is simulated, which all do the same
  /// at the same time. They share the core, and their stagers form one tree.
  int copies = 1;
  double messageSeconds = 0; ///< That a stager spends on a control message.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Machine, ranks, ranksPerNode, ranksPerStager,
                                   nodeBytesPerSecond, coreBytesPerSecond,
                                   latencySeconds, shareBytes, pullWindowBytes,
                                   copies, messageSeconds)

/// Each iteration computes, and then exchanges messages.
struct Workload {
  std::vector<double> computeSeconds; ///< By iteration.
  int partners = 0;                   ///< That a rank sends to at once.
  uint64_t messageBytes = 0;
  int iterationsPerStep = 0, warmUpSteps = 0;
  uint64_t blockBytes = 0; ///< Zero for no output.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workload, computeSeconds, partners,
                                   messageBytes, iterationsPerStep, warmUpSteps,
                                   blockBytes)

struct Scenario {
  Machine machine;
  Workload workload;
  std::string settings; ///< The text of a ds.toml.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scenario, machine, workload, settings)

} // namespace ds::simulation
