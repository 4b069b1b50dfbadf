// Decides how much of which blocks a stager pulls now.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/model/Block.h"
#include "runtime/sched/PullPolicy.h"

#include <memory>

namespace ds {

struct PullDecision {
  struct Grant {
    size_t request = 0;
    uint64_t bytes = 0; ///< On top of what it had been granted.
  };

  std::vector<Grant> grants;
  /// A request would be pulled if memory were freed.
  bool needsMemory = false;
  /// When to decide again, if nothing happens before.
  Instant retryAt = Instant::max();
};

/// A request starts only if it passes the memory check. Then if its rank is
/// waiting it is pulled whole, and otherwise as far as all the policies agree.
class PullScheduler {
public:
  /// With the built-in policies that the configuration names.
  explicit PullScheduler(StagingConfig config = {});
  void add(std::unique_ptr<PullPolicy> policy);

  /// Whether some policy may keep a block waiting.
  bool canHoldBack() const;
  /// Whether the request is to keep within its stager's PullWindow for now.
  bool isGentle(const PullRequest &request, Instant now) const;
  int32_t priorityOf(const std::string &stream) const;
  /// The attribute that `ordered` goes by, if the block lacks it.
  std::optional<std::string> missingAttribute(const Block &block) const;

  /// Sets what the configuration makes of a block: its priority and its order.
  /// `offeredBelow` and `offeredAll` say which other ranks have offered theirs.
  void classify(const Block &block, bool offeredBelow, bool offeredAll,
                PullRequest &request) const;

  /// `requests` are all that have not yet landed whole, in any order.
  PullDecision decide(std::span<const PullRequest> requests, PullState state);

private:
  void measureLink(uint64_t outstandingBytes, Instant now);
  const PullRequest *oldestOverdue(std::span<const PullRequest> requests,
                                   Instant now) const;
  Allowance ask(const PullRequest &request, const PullState &state);

  StagingConfig config;
  std::vector<std::unique_ptr<PullPolicy>> stack;
  bool overdueHadLastTurn = false;

  // What has landed, in how much time with something under way.
  double measuredBytes = 0, measuredSeconds = 0, unmeasuredSeconds = 0;
  uint64_t lastOutstandingBytes = 0;
  Instant lastDecided;
};

} // namespace ds
