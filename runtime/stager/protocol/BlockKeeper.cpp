#include "runtime/stager/protocol/BlockKeeper.h"

#include <algorithm>

namespace ds {
namespace {

constexpr int maxPullAttempts = 3;
constexpr uint64_t usualPageBytes = 4096;

BlockRef withoutParts(Block block) {
  block.parts.clear();
  return std::make_shared<Block>(std::move(block));
}

} // namespace

void BlockKeeper::charge(HeldBlock &held) {
  bool holdsRecords = held.state != HeldBlock::State::Offered &&
                      held.state != HeldBlock::State::Lost;
  memory.usedBytes -= held.chargedBytes;
  // What lies in a log is only mapped, and the system can take it back.
  held.chargedBytes =
      holdsRecords ? held.block->sizeBytes() - held.copies.mappedBytes : 0;
  memory.usedBytes += held.chargedBytes;
}

void BlockKeeper::replace(HeldBlock &held, BlockRef block) {
  held.block = std::move(block);
  held.state = HeldBlock::State::Here;
  charge(held);
}

void BlockKeeper::startPull(HeldBlock &held) {
  held.state = HeldBlock::State::Pulling;
  held.pull.allowed.pull = ++lastPull;
  charge(held);
  context.effects.pull(
      held.tap, *held.block, held.location, held.pull.allowed,
      [&held](uint64_t landedBytes) { held.pull.landedBytes = landedBytes; },
      context.awaiting(
          std::bind_front(&BlockKeeper::pulled, this, std::ref(held))));
}

void BlockKeeper::pulled(HeldBlock &held, const Expected<BlockRef> &block) {
  if (block)
    return replace(held, *block);
  if (++held.pull.failures == maxPullAttempts || held.fallback)
    return giveUp(held, block.error());
  held.state = HeldBlock::State::Offered;
  held.pull = {.failures = held.pull.failures};
  charge(held);
}

/// The tap still has the block. Once it is cut off it logs it, and comes back
/// to offer it again.
void BlockKeeper::giveUp(HeldBlock &held, const Error &why) {
  Block description = *held.block;
  for (Part &part : description.parts)
    part.memory = nullptr;
  held.block = std::make_shared<Block>(std::move(description));
  held.state = HeldBlock::State::Lost;
  held.lostAt = context.uptime;
  charge(held);
  if (held.fallback)
    return fallBack(held);
  context.effects.warn("cannot take " + held.block->describe() + ": " +
                       why.message);
  context.effects.disconnect(held.tap);
  onLost(*held.block);
}

void BlockKeeper::offerAgain(HeldBlock &held, PeerId tap, const Block &block,
                             const message::InLog &location) {
  if (!held.copies.inTap)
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
  held.copies.inTap = false;
  held.copies.inLog = true;
  held.copies.mappedBytes = held.block->sizeBytes();
  held.pull = {};
  held.tried.clear();
}

void BlockKeeper::startLogging(HeldBlock &held) {
  blocksInOwnLog += !std::exchange(held.copies.inOwnLog, true);
  held.state = HeldBlock::State::Busy;
  auto logged = [this, &held](const Expected<BlockRef> &copy) {
    if (!copy)
      return giveUp(held, copy.error());
    held.copies.inLog = true;
    held.copies.mappedBytes = (*copy)->sizeBytes();
    replace(held, *copy);
  };
  context.effects.log(held.block, context.awaiting(logged));
}

bool BlockKeeper::startRetaining(const HeldStep &step, HeldBlock &held) {
  int32_t rank = held.block->rank;
  if (step.history == 0 || std::exchange(held.isRetained, true))
    return false;
  if (!held.block->raw() ||
      std::ranges::none_of(step.tasks, [&](const auto &each) {
        return each.second.isHeldFor(rank);
      })) {
    held.copies.mappedBytes = 0;
    replace(held, withoutParts(*held.block));
    return false;
  }
  // The other half is left for the steps that are under way.
  bool inMemory = memory.usedBytes + held.block->raw()->sizeBytes() <=
                  memory.memoryBytes / 2;
  held.state = HeldBlock::State::Busy;
  context.effects.retain(held.block, inMemory,
                         context.awaiting(std::bind_front(
                             &BlockKeeper::retained, this, std::ref(held))));
  return true;
}

void BlockKeeper::retained(HeldBlock &held, Expected<BlockRef> copy) {
  if (!copy) {
    context.effects.warn("history has a gap: " + copy.error().message);
    held.location = message::Dropped{};
    copy = withoutParts(*held.block);
  }
  const Part *raw = (*copy)->raw();
  held.copies.mappedBytes = raw && raw->isMapped ? raw->sizeBytes() : 0;
  replace(held, *copy);
}

void BlockKeeper::leaveOut(HeldBlock &held, Block description) {
  held.tap = 0;
  held.location = message::Dropped{};
  held.copies = {.inTap = false, .inOwnLog = held.copies.inOwnLog};
  held.record.rank = description.rank;
  replace(held, withoutParts(std::move(description)));
}

void BlockKeeper::release(HeldBlock &held) {
  if (!std::exchange(held.copies.inTap, false))
    return;
  const Block &block = *held.block;
  message::Release word{block.stream, block.ordinal};
  if (!context.memory)
    return context.effects.send(held.tap, word);
  // In the buffer, each column takes whole pages.
  const auto *place = std::get_if<message::InMemory>(&held.location);
  uint64_t slackBytes = place ? place->extents.size() * usualPageBytes : 0;
  context.memory->release({held.tap, std::move(word), block.step,
                           held.record.sentBytes + slackBytes, block.inputBytes,
                           held.urgent});
}

void BlockKeeper::letGo(HeldStep &step) {
  for (auto &[rank, held] : step.blocks) {
    release(held);
    held.copies.inLog = false;
    keepOwnLog |= step.mustKeep && held.copies.inOwnLog;
    if (std::exchange(held.copies.inOwnLog, false) && --blocksInOwnLog == 0)
      context.effects.closeLog(std::exchange(keepOwnLog, false));
  }
  step.mustKeep = false;
}

void BlockKeeper::discharge(const HeldStep &step) {
  for (const auto &[rank, held] : step.blocks)
    memory.usedBytes -= held.chargedBytes;
}

} // namespace ds
