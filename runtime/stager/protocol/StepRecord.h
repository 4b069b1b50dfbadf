// What one output cost, at one stager.
#pragma once

#include "runtime/model/Block.h"
#include "runtime/support/Clock.h"

namespace ds {

struct StepRecord {
  struct OfRank {
    int32_t rank = 0;
    TapTimes times;
    uint64_t inputBytes = 0, sentBytes = 0;
    Instant offered, landed;
    Clock::duration filtering{}; ///< In the stager, its turn included.
  };
  /// One that the output was owed to.
  struct OfService {
    ServiceRef service;
    PlannedService planned;
    uint64_t outputBytes = 0;
    /// Some block's tap did not do what the plan gave it to do.
    bool fellBack = false;
    Instant published;
  };

  std::string stream;
  uint64_t ordinal = 0;
  int64_t step = 0;
  /// A held output that is woken has a second record, with no ranks.
  std::vector<OfRank> ranks;
  std::vector<OfService> services;
  bool holdsHistory = false;
};

} // namespace ds
