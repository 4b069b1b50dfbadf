// Nodes and stagers, each with a link of its own to one shared core. SimGrid
// divides every link fairly among the flows that cross it.
#pragma once

#include "bench/simulation/Scenario.h"

#include <functional>
#include <simgrid/forward.h>

namespace ds::simulation {

class Network {
public:
  explicit Network(const Machine &machine);

  /// Starts an actor. The simulation ends when only daemons are left.
  simgrid::s4u::ActorPtr spawn(const std::function<void()> &body) const;

  /// Every rank sends to partners spread evenly over the machine. Returns when
  /// all has arrived.
  void exchange(int partners, uint64_t messageBytes) const;
  /// Starts to move bytes from a rank to its stager.
  void pull(int rank, uint64_t sizeBytes, bool isGentle,
            const std::function<void()> &landed) const;

  const Machine machine;

private:
  uint64_t gentleWindowBytes() const;
  simgrid::s4u::Host *nodeOf(int rank) const;

  std::vector<simgrid::s4u::Host *> nodes, stagers;
};

} // namespace ds::simulation
