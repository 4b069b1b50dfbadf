// How much of each tap's buffer is taken by steps that wait for live readers,
// and which of those must give it back. No I/O.
#pragma once

#include "runtime/stager/protocol/StagerEffects.h"

#include <deque>

namespace ds {

class Borrowings {
public:
  using StepId = std::pair<std::string, int64_t>; ///< A stream and a step.

  explicit Borrowings(uint64_t bufferBytes) : bufferBytes(bufferBytes) {}

  /// Returns the steps that are to leave its tap, so that it never fills.
  std::vector<StepId> add(const FinishedBlock &block);
  void remove(const FinishedBlock &block);
  /// Removes all the tap's, and returns their steps.
  std::vector<StepId> takeAll(PeerId tap);

private:
  struct Lender {
    std::deque<std::pair<StepId, uint64_t>> blocks; ///< Oldest first.
    uint64_t sizeBytes = 0;
  };

  uint64_t bufferBytes;
  std::map<PeerId, Lender> lenders;
};

} // namespace ds
