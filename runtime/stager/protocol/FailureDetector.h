// Decides when a step has waited long enough for a rank. The step then goes on
// without it, and its blocks stay in a log, so that recovery can make it whole
// if the rank's turns up.
#pragma once

#include "runtime/stager/protocol/StreamState.h"

namespace ds {

class FailureDetector {
public:
  FailureDetector(ProtocolContext &context, BlockKeeper &keeper,
                  Milliseconds timeout, Milliseconds rankTimeout)
      : context(context), keeper(keeper), timeout(timeout),
        rankTimeout(rankTimeout) {}

  void hear(const stager_group::RankStatus &rankStatus);
  /// Tells every stager of the steps that have waited too long.
  void callOverdue(StreamState &stream);
  /// Leaves out of an overdue step the ranks that it still lacks.
  void excuseRanks(StreamState &stream, int64_t number);
  /// Leaves out a block that was lost, if its tap has not come back in time.
  void giveUpIfOverdue(const StreamPlanner &planner, HeldStep &step,
                       HeldBlock &held);

private:
  bool hasRunOut(Clock::duration since) const;
  bool mayGoWithout(const StreamPlanner &planner, int32_t rank);
  void goWithout(HeldStep &step, HeldBlock &held, Block description);

  ProtocolContext &context;
  BlockKeeper &keeper;
  const Milliseconds timeout, rankTimeout;
  std::set<int32_t> deadRanks, silentRanks;
};

} // namespace ds
