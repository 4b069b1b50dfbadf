// Where each block's records are: in its tap, in this stager's memory or in a
// log. It counts the memory, and tells a tap when it may let a block go.
#pragma once

#include "runtime/sched/PullPolicy.h"
#include "runtime/stager/protocol/HeldStep.h"

namespace ds {

class BlockKeeper {
public:
  /// A block that is lost stays so until its tap has logged it and come back.
  BlockKeeper(ProtocolContext &context, uint64_t memoryBytes,
              StagerEffects::Then<const Block &> onLost)
      : context(context), memory{memoryBytes}, onLost(std::move(onLost)) {}

  const PullState &budget() const { return memory; }

  void startPull(HeldBlock &held);
  void startLogging(HeldBlock &held);
  /// Copies a finished step's block, as history. False if there is no need.
  bool startRetaining(const HeldStep &step, HeldBlock &held);

  void replace(HeldBlock &held, BlockRef block);
  /// The step goes on without the block.
  void leaveOut(HeldBlock &held, Block description);
  /// A tap that has come back has the block in its log.
  void offerAgain(HeldBlock &held, PeerId tap, const Block &block,
                  const message::InLog &location);
  void release(HeldBlock &held);
  /// Gives up the taps' and the logs' copies of a step's blocks.
  void letGo(HeldStep &step);
  /// And then this stager's own.
  void discharge(const HeldStep &step);

private:
  void charge(HeldBlock &held);
  void pulled(HeldBlock &held, const Expected<BlockRef> &block);
  void retained(HeldBlock &held, Expected<BlockRef> copy);
  void giveUp(HeldBlock &held, const Error &why);
  static void fallBack(HeldBlock &held);

  ProtocolContext &context;
  PullState memory;
  StagerEffects::Then<const Block &> onLost;
  uint64_t lastPull = 0, blocksInOwnLog = 0;
  bool keepOwnLog = false;
};

} // namespace ds
