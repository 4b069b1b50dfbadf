// One layer of a stager's schedule. It is told the time, and does no I/O.
#pragma once

#include "runtime/sched/Phases.h"

namespace ds {

/// A block that is on offer, or has been pulled in part.
struct PullRequest {
  int32_t rank = 0;
  int64_t step = 0;
  uint64_t sizeBytes = 0;
  /// The application is blocked until this block is stored.
  bool waiting = false;

  /// It crosses a network, so it can be pulled a piece at a time.
  bool isDivisible = false;
  bool hasStarted = false;
  uint64_t grantedBytes = 0, landedBytes = 0;

  Instant offered{};
  /// From one output of its stream to the next; zero until that is known.
  Clock::duration interval{};
  int32_t priority = 0;
  uint64_t arrival = 0; ///< Of its step: the same for all ranks.
  double order = 0;     ///< Within its step.
  /// A block that could come before it has not been offered yet.
  bool mayFollowAnother = false;
  const Forecast *forecast = nullptr; ///< Null if its rank gives no hints.

  uint64_t leftBytes() const { return sizeBytes - grantedBytes; }
};

struct PullState {
  uint64_t memoryBytes = 0;
  uint64_t usedBytes = 0; ///< Pulls in flight included.
  Instant now{};

  // The scheduler keeps the rest up to date, from one request to the next.

  /// Pulls that have started, of the request's priority or a higher one.
  uint32_t inFlight = 0;
  uint64_t outstandingBytes = 0; ///< Granted, and yet to land.
  double linkBytesPerSecond = 0; ///< As measured; zero until it has been.
  bool earlierOfStepWaits = false;
  bool higherPriorityIsMoving = false;
};

struct Allowance {
  uint64_t bytes = UINT64_MAX;
  /// If none: when to ask again, should nothing else happen first.
  Instant retryAt = Instant::max();

  static Allowance when(bool holds) { return {holds ? UINT64_MAX : 0}; }
};

class PullPolicy {
public:
  virtual ~PullPolicy() = default;

  /// Comes before each round of questions.
  virtual void survey(std::span<const PullRequest>, Instant) {}
  /// How much more of the request may be pulled now. For one that cannot be
  /// divided, any amount stands for all of it.
  virtual Allowance allow(const PullRequest &request,
                          const PullState &state) = 0;
  virtual void granted(uint64_t, Instant) {}
  /// Such a policy is not asked about a request that has waited too long.
  virtual bool canStarve() const { return true; }
};

} // namespace ds
