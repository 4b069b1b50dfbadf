// Decides which of the blocks on offer a stager pulls now.
#pragma once

#include "runtime/format/Result.h"

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace ds {

struct PullRequest {
  int32_t rank = 0;
  int64_t step = 0;
  uint64_t sizeBytes = 0;
  /// The application is blocked until this block is stored.
  bool waiting = false;
};

struct PullState {
  uint64_t memoryBytes = 0;
  uint64_t usedBytes = 0; ///< Pulls in flight included.
  uint32_t inFlight = 0;
};

class PullPolicy {
public:
  virtual ~PullPolicy() = default;
  virtual bool allows(const PullRequest &request,
                      const PullState &state) const = 0;
};

struct PullDecision {
  std::vector<size_t> pulls; ///< Positions among the requests.
  /// A request would be pulled if memory were freed.
  bool needsMemory = false;
};

/// A request is pulled if it passes the memory check and then either its rank
/// is waiting or every policy in the stack agrees.
class PullScheduler {
public:
  static Expected<PullScheduler> create(const std::vector<std::string> &names);
  explicit PullScheduler(std::vector<std::unique_ptr<PullPolicy>> stack)
      : stack(std::move(stack)) {}

  /// `requests` are oldest first.
  PullDecision decide(std::span<const PullRequest> requests,
                      PullState state) const;

private:
  std::vector<std::unique_ptr<PullPolicy>> stack;
};

} // namespace ds
