// What the stager's state machines ask of the world. The Server does it for
// real; the tests do it in any order that a seed picks.
#pragma once

#include "runtime/exec/ServiceRunner.h"
#include "runtime/journal/Replay.h"
#include "runtime/net/Messages.h"
#include "runtime/stager/group/StagerGroupMessages.h"
#include "runtime/stager/group/TreeRank.h"
#include "runtime/stager/protocol/StepRecord.h"

namespace ds {

struct Allowed {
  uint64_t pull = 0; ///< Names one attempt at a block.
  uint64_t totalBytes = 0;
  bool isGentle = false;
};

/// No call may call back into the protocol before it returns.
class PlannerEffects {
public:
  virtual ~PlannerEffects() = default;

  /// Does nothing if the peer has gone.
  virtual void send(PeerId peer, const message::Message &outgoing) = 0;
  /// Messages from one stager to another, or to itself, keep their order.
  virtual void tell(uint32_t stager, stager_group::Message outgoing) = 0;
  /// The tap then logs what it holds. Answered by tapLeft().
  virtual void disconnect(PeerId tap) = 0;

  /// Returns once its changes, if it has any, are durable.
  virtual Status recordSwitch(note::Switched switched) = 0;
  /// Taps may ask for kernels of this service, best made for these params.
  virtual void wantKernels(const ServiceRef &service, ParamSet params) = 0;
};

class StagerEffects : public PlannerEffects {
public:
  /// Says each thing once.
  virtual void warn(const std::string &text) = 0;
  virtual void measured(StepRecord record) = 0;
  /// In the journal, where the end of this process cannot take it back.
  virtual void record(const note::Note &entry) = 0;

  /// Whether the tap's blocks can be pulled a piece at a time.
  virtual bool isDivisible(PeerId tap) const = 0;
  /// Lets a pull that has begun go on.
  virtual void resume(PeerId tap, Allowed allowed) = 0;

  // Each call that takes a `then` does its work later, and gives it the result.

  template <class... Result>
  using Then = std::function<void(Result...)>;

  /// If the block is divisible and has more than `allowed`, `paused` is first
  /// told how much has landed.
  virtual void pull(PeerId tap, const Block &block,
                    const message::Location &location, Allowed allowed,
                    Then<uint64_t> paused, Then<Expected<BlockRef>> then) = 0;
  virtual void apply(BlockRef block, std::vector<OwedService> owed,
                     Then<Block> then) = 0;
  /// Gives the copy in the log.
  virtual void log(BlockRef block, Then<Expected<BlockRef>> then) = 0;
  /// Gives a copy of the raw part that is the stager's own.
  virtual void retain(BlockRef block, bool inMemory,
                      Then<Expected<BlockRef>> then) = 0;
  /// Tries the services on the block's raw part.
  virtual void profile(BlockRef block, std::vector<OwedService> services,
                       Then<> then) = 0;
  /// Gives what earlier launches leave to the stream.
  virtual void inherit(const std::string &stream, Replay::Output first,
                       Then<Inheritance> then) = 0;

  // These specialize and publish a step. The first two are for a stager's own
  // blocks, and the rest are the lead's.

  virtual void outline(ServiceStep own, bool byRank,
                       Then<Expected<std::vector<Outline>>> then) = 0;
  /// Gives the size of the stager's own file, if it has one.
  virtual void writeShare(ServiceStep own, WritePlan place,
                          Then<Expected<uint64_t>> then) = 0;
  /// The blocks of `shares` have only features.
  virtual void specialize(const OutputId &id, ServiceStep shares,
                          ParamSet latest, Then<ParamSet> then) = 0;
  /// Gives nothing if the outlines do not fit together.
  using Places = std::optional<Expected<std::vector<WritePlan>>>;
  virtual void layOut(const OutputId &id, ServiceStep shares,
                      std::vector<BlockRef> ownBlocks,
                      std::vector<Outline> outlines, bool byRank,
                      Then<Places> then) = 0;
  /// Publishes what was laid out, or reports the failure. Gives whether the
  /// file is there.
  virtual void conclude(const OutputId &id, int64_t step, Status written,
                        uint64_t ownFileBytes, Then<bool> then) = 0;

  /// The stager has finished with every block in its log, and will start a new
  /// one. With `keep`, some of them did not reach their step files.
  virtual void closeLog(bool keep) = 0;
};

/// A block in a tap's buffer, which only live readers could still need.
struct FinishedBlock {
  PeerId tap = 0;
  message::Release release;
  int64_t step = 0;
  uint64_t sizeBytes = 0;  ///< Of the buffer.
  uint64_t inputBytes = 0; ///< The room that the next may need.
  bool isUrgent = false;   ///< Its rank is waiting for it.
};

/// For services with store = "memory".
class MemoryEffects {
public:
  virtual ~MemoryEffects() = default;

  /// Takes the step over. Gives its size, or nothing if it must go to a file.
  virtual void hold(const OutputId &id, ServiceStep own,
                    StagerEffects::Then<std::optional<uint64_t>> then) = 0;
  virtual ServiceStep held(const OutputId &id) const = 0;
  virtual void hear(const stager_group::Published &result) = 0;
  /// Sends the Release, once no step that it holds depends on the block.
  virtual void release(FinishedBlock block) = 0;
  /// Logs the steps that are unread, so that they outlast the whole job.
  virtual void logUnread(StagerEffects::Then<> then) = 0;
  /// The lead's, as layOut(). Gives whether readers can now have the step.
  virtual void show(const OutputId &id, ServiceStep shares,
                    std::vector<Outline> outlines, uint64_t heldBytes,
                    StagerEffects::Then<bool> then) = 0;
};

} // namespace ds
