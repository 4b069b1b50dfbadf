// What a stager knows of a step that it has yet to finish.
#pragma once

#include "runtime/stager/protocol/StagerEffects.h"

#include <ranges>

namespace ds {

struct HeldBlock {
  enum class State : uint8_t { Offered, Pulling, Here, Busy, Lost };

  /// Who has the records, beside this stager's memory.
  struct Copies {
    bool inTap = true;  ///< In its memory, until that is released.
    bool inLog = false; ///< Its tap's, or ours.
    bool inOwnLog = false;
    uint64_t mappedBytes = 0; ///< Of `block`, from a log or a scratch file.
  };

  struct Pull {
    Allowed allowed;
    uint64_t landedBytes = 0;
    int failures = 0;
  };

  PeerId tap = 0;
  BlockRef block;
  message::Location location;
  State state = State::Offered;
  Copies copies;
  Pull pull;
  /// Where the block is too, now that its tap has come back.
  std::optional<std::tuple<Block, message::InLog, PeerId>> fallback;
  Clock::duration lostAt{}; ///< By `uptime`.
  /// How many outputs its tap believes that it has skipped; absent if the tap
  /// is in doubt.
  std::optional<uint64_t> skipped = 0;
  bool urgent = false; ///< Its rank is waiting for it.
  uint64_t chargedBytes = 0;
  /// The services that were tried on it, with or without success.
  std::set<ServiceKey> tried;
  /// The features that each service's trial gave; null if it failed.
  std::map<ServiceKey, BlockRef> trials;
  bool isRetained = false; ///< As history.
  StepRecord::OfRank record;
  std::optional<Instant> filteringSince, heldBackSince;

  bool dropped() const {
    return std::holds_alternative<message::Dropped>(location);
  }
  bool isYetToLand() const { return state <= State::Pulling; }
  bool hasHadTrial(const ServiceKey &service) const {
    return dropped() || trials.contains(service);
  }
  bool isDoneWith(const Service &service) const {
    return dropped() || block->outputOf(service) ||
           (state != State::Busy && tried.contains(service.key));
  }
};

enum class TaskProgress : uint8_t {
  Waiting,
  Specializing,
  Specialized,
  Ready,   ///< Here, and the group has been told.
  Cleared, ///< Every stager is ready.
  Publishing,
  Published
};

/// One service, on one step.
struct ServiceTask {
  TaskProgress progress = TaskProgress::Waiting;
  Duty duty = Duty::Owed;
  NumberRanges ranks;
  bool wasHeld = false, isMeasured = false;
  std::optional<ParamSet> nextParams;
  std::optional<Instant> publishedAt;

  bool isOwedBy(int32_t rank) const {
    return duty == Duty::Owed && ranks.contains(rank);
  }
  bool isHeldFor(int32_t rank) const {
    return duty == Duty::Held && ranks.contains(rank);
  }
  /// A step that is not owed still takes its turn at `specialize`, with no
  /// blocks, so that later params follow as usual.
  bool isDone() const {
    return progress == (duty == Duty::Owed ? TaskProgress::Published
                                           : TaskProgress::Specialized);
  }
  /// Files are written in turn, so no later one can overtake it.
  bool isUnderWay() const {
    return isDone() || progress >= TaskProgress::Publishing;
  }
};

struct HeldStep {
  int64_t number = 0;
  uint64_t arrival = 0;
  Clock::duration began{}; ///< By `uptime`.
  std::map<int32_t, HeldBlock> blocks;
  std::map<ServiceKey, ServiceTask> tasks;
  uint32_t history = 0; ///< How many later outputs it is held for.
  /// A service failed on it, so its blocks must stay in a log.
  bool mustKeep = false;
  /// An earlier stager left a rank out of some file, which recovery will want
  /// its block for.
  bool wasOverdue = false;
  /// It waits for another stream's step, which is held back.
  bool followsHeldStep = false;
  StepSchema rawSchema; ///< Of the raw block that has the most fields.
  bool isPlanned = false, isMeasured = false, isResting = false;
  std::set<int32_t> ranksToProfile;

  bool hasBlock(HeldBlock::State state) const {
    return std::ranges::any_of(
        blocks, [&](const auto &each) { return each.second.state == state; });
  }
  bool isAllHere() const {
    return std::ranges::all_of(blocks, [](const auto &each) {
      return each.second.state == HeldBlock::State::Here;
    });
  }
  bool hasTask(TaskProgress progress) const {
    return std::ranges::count(tasks | std::views::values, progress,
                              &ServiceTask::progress) > 0;
  }
};

/// What the parts of one stager's protocol share.
struct ProtocolContext {
  const TreeRank treeRank;
  StagerEffects &effects;
  MemoryEffects *memory = nullptr; ///< Null where no service needs it.
  Instant now;                     ///< As of the last advance().
  /// Leaves out the times when this process was stopped, and perhaps the ranks
  /// with it.
  Clock::duration uptime{};
  uint64_t arrivals = 0; ///< Of steps, on all streams.
  uint32_t inFlight = 0; ///< Effects that have yet to be answered.
  bool draining = false;

  /// Counts an effect as in flight until it calls what this returns. Meanwhile
  /// its stream, step and block stay where they are.
  auto awaiting(auto then) {
    ++inFlight;
    return [this, then = std::move(then)](auto &&...result) {
      --inFlight;
      then(std::forward<decltype(result)>(result)...);
    };
  }
};

} // namespace ds
