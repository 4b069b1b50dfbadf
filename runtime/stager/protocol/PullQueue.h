// Lists the blocks that have yet to land, and pulls as the scheduler says.
#pragma once

#include "runtime/sched/PullScheduler.h"
#include "runtime/stager/protocol/StreamState.h"

namespace ds {

class PullQueue {
public:
  PullQueue(PullScheduler scheduler, ProtocolContext &context,
            BlockKeeper &keeper)
      : scheduler(std::move(scheduler)), context(context), keeper(keeper) {}

  /// Lists the step's blocks for the next startPulls().
  void add(const StreamState &stream, HeldStep &step);
  /// A step too far back to be listed stands for all that follow it.
  void addBacklog(const HeldStep &first);
  PullDecision startPulls(const Streams &streams);

  PullScheduler scheduler;
  std::map<PeerId, Forecast> forecasts;

private:
  /// When a stream's last few outputs began to arrive.
  struct Pace {
    std::deque<Instant> times;
    uint64_t lastArrival = 0;

    Clock::duration interval() const;
  };
  struct Offers {
    std::vector<HeldBlock *> blocks;
    std::vector<PullRequest> requests;
    /// By tap, the `arrival` of the first block that is only in its memory.
    std::map<PeerId, uint64_t> firstAtRisk;
  };

  void noteRisk(const HeldStep &step, const HeldBlock &held);
  void holdBackCheckpoints(const Streams &streams);

  ProtocolContext &context;
  BlockKeeper &keeper;
  std::map<std::string, Pace> paces;
  Offers offers;
};

} // namespace ds
