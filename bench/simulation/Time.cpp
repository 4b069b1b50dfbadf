#include "bench/simulation/Time.h"

#include <simgrid/s4u/Engine.hpp>
#include <utility>

namespace ds::simulation {

Instant now() {
  return Instant(std::chrono::round<Clock::duration>(
      std::chrono::duration<double>(simgrid::s4u::Engine::get_clock())));
}

void Doorbell::ring() {
  if (!std::exchange(isRinging, true))
    rung->release();
}

void Doorbell::waitUntil(Instant deadline) {
  // Rounding must not wake it just before the deadline.
  constexpr double lateSeconds = 1e-6;
  if (deadline == Instant::max())
    rung->acquire();
  else if (rung->acquire_timeout(std::max(inSeconds(deadline - now()), 0.0) +
                                 lateSeconds))
    return;
  isRinging = false;
}

} // namespace ds::simulation
