// The windows that a rank is summing. An output in the middle of one leaves the
// rank with no sums, and its last takes them all. If that cannot be, or if the
// application might restart from here, the rank stores them itself.
#pragma once

#include "runtime/journal/WindowPieces.h"
#include "runtime/tap/HeldSums.h"

#include <map>
#include <mutex>

namespace ds {

/// Any thread may call it.
class HeldWindows {
public:
  HeldWindows(OutputFolder output, int32_t rank, bool sync)
      : output(std::move(output)), rank(rank), sync(sync) {}

  /// Whether the rank will keep this block's sums. If not, they all leave.
  bool willHold(const ServiceKey &service, const Window &window,
                const Block &block) const;
  /// For a part that has no columns yet, described as if it were not held.
  /// Returns how much more the rank may
  /// come to hold by it.
  uint64_t prepare(Part &part);
  uint64_t sizeBytes() const;

  /// Once the part has been made, for a block that is sure to leave with it.
  Status exchange(const Reduction &reduction, const std::string &run,
                  const Block &block, Part &part, DirectGrids direct);
  /// Before the block leaves: stores the windows that no later one is part of.
  Status storeEnded(const Block &block);
  /// Likewise those of its earlier versions, whose room this one needs.
  Status storeReplaced(const ServiceKey &newest);
  Status storeAll();

private:
  struct Held {
    std::string stream;
    Window window;
    HeldSums sums;
    std::string run;
    int64_t lastStep = 0;
    std::optional<double> lastClock;
  };

  Status store(const ServiceKey &service, Held &held);

  const OutputFolder output;
  const int32_t rank;
  const bool sync;
  mutable std::mutex mutex;
  std::map<ServiceKey, Held> services;
};

} // namespace ds
