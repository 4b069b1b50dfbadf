// One rank's tap. Tap::write is where a block's journey starts.
#pragma once

#include "runtime/tap/OpenStep.h"
#include "runtime/tap/StagerLink.h"

#include <atomic>

namespace ds {

/// How far a stream has come on this rank.
struct StreamPosition {
  std::string name;
  uint64_t nextOrdinal = 0;
  int64_t lastStep = -1;
};

class Tap {
public:
  Tap(Config config, int32_t rank, int32_t ranks);

  /// Finds the stager, or makes sure that a log could be written.
  Status start();
  Expected<StreamPosition> open(const std::string &stream);
  /// Once this returns, the step's arrays are no longer needed.
  Status write(StreamPosition &stream, OpenStep step);
  Status flush();
  Status finish();

  int32_t ownRank() const { return rank; }

  void addBlockedTime(Clock::duration time) {
    blockedNs += std::chrono::nanoseconds(time).count();
  }

private:
  /// These return absent if the block must take the next route down.
  std::optional<Status> offerFiltered(Block block, const BlockInput &input,
                                      const TapWork &work);
  std::optional<Status> offerRaw(Block block, const BlockInput &input,
                                 bool withGhosts);
  Status writeToLog(Block block, const BlockInput &input, bool withGhosts);
  bool mayReadGhosts(const std::string &stream) const;
  void drop(Block block);
  bool syncs() const;

  const Config config;
  const OutputFolder output;
  const int32_t rank, ranks;
  const uint64_t writer;
  std::string run; ///< Empty outside a run.

  std::optional<LogWriter> log;

  std::unique_ptr<StagerLink> link;

  std::atomic<uint64_t> blocks = 0, logged = 0, dropped = 0, blockedNs = 0;
};

} // namespace ds
