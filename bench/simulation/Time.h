// SimGrid's clock, in the terms of runtime/sched.
#pragma once

#include "runtime/support/Clock.h"

#include <simgrid/s4u/Semaphore.hpp>

namespace ds::simulation {

Instant now();

inline double inSeconds(Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

/// Wakes one actor.
class Doorbell {
public:
  void ring();
  /// Returns at once if it has rung since the last wait.
  void waitUntil(Instant deadline);

private:
  simgrid::s4u::SemaphorePtr rung = simgrid::s4u::Semaphore::create(0);
  bool isRinging = false;
};

} // namespace ds::simulation
