#include "runtime/stager/protocol/BlockKeeper.h"

#include <algorithm>

namespace ds {
namespace {

constexpr int maxPullAttempts = 3;

} // namespace

void BlockKeeper::charge(HeldBlock &held) {
  bool holdsRecords = held.state != HeldBlock::State::Offered &&
                      held.state != HeldBlock::State::Lost;
  memory.usedBytes -= held.chargedBytes;
  // What lies in a log is only mapped, and the system can take it back.
  held.chargedBytes =
      holdsRecords ? held.block->sizeBytes() - held.loggedBytes : 0;
  memory.usedBytes += held.chargedBytes;
}

void BlockKeeper::replace(HeldBlock &held, BlockRef block) {
  held.block = std::move(block);
  held.state = HeldBlock::State::Here;
  charge(held);
}

void BlockKeeper::startPull(HeldBlock &held) {
  held.state = HeldBlock::State::Pulling;
  held.allowed.pull = ++lastPull;
  charge(held);
  ++context.inFlight;
  context.effects.pull(held.id(), held.tap, *held.block, held.location,
                       held.allowed);
}

bool BlockKeeper::pulled(HeldBlock &held, Expected<BlockRef> block) {
  --context.inFlight;
  if (block) {
    replace(held, *block);
    return true;
  }
  if (++held.failedPulls == maxPullAttempts || held.fallback)
    return giveUp(held, block.error());
  held.state = HeldBlock::State::Offered;
  held.allowed = {};
  held.landedBytes = 0;
  charge(held);
  return true;
}

/// The tap still has the block. Once it is cut off it logs it, and comes back
/// to offer it again.
bool BlockKeeper::giveUp(HeldBlock &held, const Error &why) {
  Block description = *held.block;
  for (Part &part : description.parts)
    part.memory = nullptr;
  held.block = std::make_shared<Block>(std::move(description));
  held.state = HeldBlock::State::Lost;
  held.lostAt = context.uptime;
  charge(held);
  if (held.fallback) {
    fallBack(held);
    return true;
  }
  context.effects.warn("cannot take " + held.block->describe() + ": " +
                       why.message);
  context.effects.disconnect(held.tap);
  return false;
}

void BlockKeeper::offerAgain(HeldBlock &held, PeerId tap, const Block &block,
                             const message::InLog &location) {
  if (held.released)
    return;
  held.fallback = {block, location, tap};
  if (held.state == HeldBlock::State::Offered ||
      held.state == HeldBlock::State::Lost)
    fallBack(held);
}

/// Starts again with the block, from its tap's log.
void BlockKeeper::fallBack(HeldBlock &held) {
  auto [block, location, tap] = *std::exchange(held.fallback, std::nullopt);
  held.tap = tap;
  held.location = std::move(location);
  held.block = std::make_shared<Block>(std::move(block));
  held.state = HeldBlock::State::Offered;
  held.released = held.logged = true;
  held.loggedBytes = held.block->sizeBytes();
  held.allowed = {};
  held.landedBytes = 0;
  held.failedPulls = 0;
  held.tried.clear();
}

void BlockKeeper::startLogging(HeldBlock &held) {
  blocksInOwnLog += !std::exchange(held.inOwnLog, true);
  held.state = HeldBlock::State::Busy;
  ++context.inFlight;
  context.effects.log(held.id(), held.block);
}

bool BlockKeeper::logged(HeldBlock &held, Expected<BlockRef> copy) {
  --context.inFlight;
  if (!copy)
    return giveUp(held, copy.error());
  held.logged = true;
  held.loggedBytes = (*copy)->sizeBytes();
  replace(held, *copy);
  return true;
}

bool BlockKeeper::startRetaining(const HeldStep &step, HeldBlock &held) {
  int32_t rank = held.block->rank;
  if (step.history == 0 || std::exchange(held.isRetained, true))
    return false;
  if (!held.block->raw() ||
      std::ranges::none_of(step.tasks, [&](const auto &each) {
        return each.second.isHeldFor(rank);
      })) {
    auto description = std::make_shared<Block>(*held.block);
    description->parts.clear();
    held.loggedBytes = 0;
    replace(held, description);
    return false;
  }
  // The other half is left for the steps that are under way.
  bool inMemory = memory.usedBytes + held.block->raw()->sizeBytes() <=
                  memory.memoryBytes / 2;
  held.state = HeldBlock::State::Busy;
  ++context.inFlight;
  context.effects.retain(held.id(), held.block, inMemory);
  return true;
}

void BlockKeeper::retained(HeldBlock &held, Expected<BlockRef> copy) {
  --context.inFlight;

  if (!copy) {
    context.effects.warn("history has a gap: " + copy.error().message);
    auto description = std::make_shared<Block>(*held.block);
    description->parts.clear();
    held.location = message::Dropped{};
    copy = BlockRef(description);
  }
  const Part *raw = (*copy)->raw();
  held.loggedBytes = raw && raw->isMapped ? raw->sizeBytes() : 0;
  replace(held, *copy);
}

void BlockKeeper::leaveOut(HeldBlock &held, Block description) {
  description.parts.clear();
  held.tap = 0;
  held.location = message::Dropped{};
  held.released = true;
  held.logged = false;
  held.loggedBytes = 0;
  held.record.rank = description.rank;
  replace(held, std::make_shared<Block>(std::move(description)));
}

void BlockKeeper::release(HeldBlock &held) {
  if (!std::exchange(held.released, true))
    context.effects.send(
        held.tap, message::Release{held.block->stream, held.block->ordinal});
}

void BlockKeeper::letGo(HeldStep &step) {
  for (auto &[rank, held] : step.blocks) {
    release(held);
    held.logged = false;
    keepOwnLog |= step.mustKeep && held.inOwnLog;
    if (std::exchange(held.inOwnLog, false) && --blocksInOwnLog == 0)
      context.effects.closeLog(std::exchange(keepOwnLog, false));
  }
  step.mustKeep = false;
}

void BlockKeeper::discharge(const HeldStep &step) {
  for (const auto &[rank, held] : step.blocks)
    memory.usedBytes -= held.chargedBytes;
}

} // namespace ds
