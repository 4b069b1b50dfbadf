// A checkpoint is pulled, logged and published only after all that the ranks
// wrote before it, so that a restart from it leaves no hole.
#pragma once

#include "runtime/sched/PullScheduler.h"
#include "runtime/stager/protocol/StreamState.h"

namespace ds {

bool mayBeCheckpoint(const StreamState &stream);

class CheckpointOrder {
public:
  CheckpointOrder(Streams &streams, const PullScheduler &scheduler,
                  const ProtocolContext &context, BlockKeeper &keeper)
      : streams(streams), scheduler(scheduler), context(context),
        keeper(keeper) {}

  /// Logs it, after what its rank wrote before it if it may be a checkpoint.
  void logInOrder(HeldBlock &held);
  /// Whether it is a checkpoint, and something before it is yet to be written.
  bool mustWaitItsTurn(const OutputId &id);

private:
  Streams &streams;
  const PullScheduler &scheduler;
  const ProtocolContext &context;
  BlockKeeper &keeper;
};

} // namespace ds
