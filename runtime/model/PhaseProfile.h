// When a rank computes and when it communicates, as its tap tells its stager.
// It has only durations, so the two need no common clock.
#pragma once

#include "runtime/support/Wire.h"

namespace ds {

struct PhaseProfile {
  /// A stretch of computing, and the communication after it.
  struct Phase {
    int64_t computeNs = 0, gapNs = 0;
    DS_WIRE(computeNs, gapNs)
  };

  /// They repeat. With none, the rank is off its beat until it says otherwise.
  std::vector<Phase> phases;
  int64_t elapsedNs = 0; ///< Since the first began.
  DS_WIRE(phases, elapsedNs)
};

} // namespace ds
