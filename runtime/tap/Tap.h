// One rank's tap. Tap::write is where a block's journey starts.
#pragma once

#include "runtime/tap/ContactWatch.h"
#include "runtime/tap/Loans.h"
#include "runtime/tap/OpenStep.h"
#include "runtime/tap/StagerLink.h"

#include <atomic>
#include <set>
#include <shared_mutex>

namespace ds {

/// How far a stream has come on this rank, and what it has been lent.
struct StreamPosition {
  std::string name;
  uint64_t nextOrdinal = 0;
  int64_t lastStep = -1;
  size_t lastFields = 0;
  Loans loans;
  Instant began;
  std::optional<Instant> lastEnded;
};

class Tap {
public:
  Tap(Config config, int32_t rank, int32_t ranks);

  /// Finds the stager, or starts a log and keeps looking.
  Status start();
  Expected<StreamPosition> open(const std::string &stream);
  Expected<std::byte *> lend(StreamPosition &stream, uint64_t sizeBytes);
  /// Once this returns, the step's arrays are no longer needed, and the loans
  /// have ended.
  Status write(StreamPosition &stream, OpenStep step);
  Status flush();
  Status finish();

  void signal(const std::string &event);
  /// See TapProtocol. Absent if the tap has never had a stager.
  std::optional<Expected<Plan>> settledPlan(const std::string &stream,
                                            const std::string &service);

  int32_t ownRank() const { return rank; }

  void hint(Hint event) {
    if (isLinked && link->reportsPhases())
      link->hint(event);
  }

  void addBlockedTime(Clock::duration time) {
    blockedNs += std::chrono::nanoseconds(time).count();
  }

private:
  using Link = std::unique_ptr<StagerLink>;

  Expected<Link> startLink(Expected<StagerConnection> connection);
  void adopt(Link started);
  /// Offers all that is in the log to a stager that has come late.
  Status attachLate();
  Status route(Block block, const BlockInput &input, StreamPosition &stream);
  /// Runs the work's kernel, if it has one. Absent if the block must take the
  /// next route down.
  std::optional<Status> offer(Block block, const BlockInput &input,
                              const TapWork &work, StreamPosition &stream);
  /// False if a service faults.
  bool filter(Block &block, const BlockInput &input, const TapWork &work) const;
  Status writeToLog(Block block, const BlockInput &input, bool withGhosts,
                    Instant began);
  bool mayReadGhosts(const std::string &stream) const;
  void drop(Block block);
  bool syncs() const;

  const Config config;
  const OutputFolder output;
  const int32_t rank, ranks;
  const uint64_t writer;
  uint64_t launch = 0;
  std::string run; ///< Empty outside a run.

  std::optional<TapLog> log;

  /// Calls share it, and attachLate() takes it to change the run, the log and
  /// the link.
  std::shared_mutex attachment;
  Link link;
  std::atomic<bool> isLinked = false;
  std::set<std::string> streamsOpenedAlone;

  std::atomic<uint64_t> blocks = 0, logged = 0, dropped = 0, blockedNs = 0;
  std::atomic<int64_t> lastStep = -1; ///< Of any stream.
  std::atomic<bool> hasLostASignal = false;
  std::optional<ContactWatch> watch; ///< Last, since it uses the rest.
};

} // namespace ds
