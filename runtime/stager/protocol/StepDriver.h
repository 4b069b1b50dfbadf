// Starts whatever work has become possible on the steps that a stager holds.
//
// A block is offered, pulled, given the services that it lacks, published with
// the rest of its step, and only then released. If its rank is waiting while
// the step waits for another, or memory has run out, it is logged instead and
// the step goes on from the log.
//
// If a step needs a trial, each block is filtered once before `specialize`, and
// only the features are kept. The block stays raw, so no log has a trial in it.
//
// A step that is held as history is copied and released, and then rests until
// it is woken or too old.
#pragma once

#include "runtime/stager/group/JointOutputs.h"
#include "runtime/stager/protocol/CheckpointOrder.h"
#include "runtime/stager/protocol/FailureDetector.h"
#include "runtime/stager/protocol/Predecessor.h"
#include "runtime/stager/protocol/PullQueue.h"

namespace ds {

struct ProtocolParts {
  ProtocolContext &context;
  Streams &streams;
  BlockKeeper &keeper;
  PullQueue &pulls;
  FailureDetector &failures;
  const Predecessor &predecessor;
  JointOutputs &joint;
};

class StepDriver : ProtocolParts {
public:
  explicit StepDriver(ProtocolParts parts) : ProtocolParts(parts) {}

  /// One pass is begin(), advanceStream() for each stream, and end().
  void begin();
  void advanceStream(StreamState &stream);
  void end();

  /// When to make another pass, if no event comes first.
  Instant retryAt() const { return std::min(schedulerRetryAt, flushRetryAt); }
  bool hasMoreToStart() const { return isCheckpointFree; }

private:
  /// A step, as one pass of advance() sees it.
  struct StepView {
    StreamState &stream;
    StreamPlanner &planner;
    uint64_t ordinal;
    HeldStep &step;
    /// It or an earlier step lacks a block, so it may never finish.
    bool stalled;
    bool isWhole;
    /// It or an earlier step may be waiting for a scheduler or a switch.
    bool isHeldBack = false;
  };

  void planTasks(const StreamState &stream, uint64_t ordinal, HeldStep &step);
  bool mayBeHeldBack(const StepView &view) const;
  static bool canBeParked(const StepView &view);
  void advanceService(const StepView &view, const PlannedService &planned);
  void advanceBlock(const StepView &view, int32_t rank, HeldBlock &held);
  void startTrials(HeldBlock &held, const std::vector<OwedService> &trials);
  void applied(const StreamPlanner &planner, HeldStep &step, HeldBlock &held,
               Block block);
  bool finish(const StepView &view);
  bool startProfile(const StepView &view, HeldBlock &held);
  void relieveMemory();
  void evict();

  CheckpointOrder checkpoints{streams, pulls.scheduler, context, keeper};

  /// The services with a window that an earlier step of the stream still owes.
  std::set<std::string> servicesBehind;
  /// Those that waited their turn in this pass, and whether one need wait no
  /// more.
  std::vector<OutputId> checkpointsWaiting;
  bool isCheckpointFree = false;
  Instant schedulerRetryAt = Instant::max(), flushRetryAt = Instant::max();
  uint64_t usedBytesBefore = 0;
  /// One block is filtered at a time, since its output's size is not known.
  bool applying = false;
  bool needsMemory = false;
  /// Some step waits for a round among the stagers.
  bool awaitsGroup = false;
  std::optional<Instant> starvedSince;
};

} // namespace ds
