// Carries each stager's figures to the lead, which answers `ds status` with
// them and writes them to the run's metrics.
#pragma once

#include "runtime/stager/group/StagerGroupLink.h"
#include "runtime/stager/metrics/MetricsCollector.h"
#include "runtime/stager/metrics/StatusBoard.h"
#include "runtime/stager/protocol/StagerProtocol.h"

#include <atomic>

namespace ds {

/// For the loop's thread.
class Monitor {
public:
  struct Settings {
    OutputFolder output;
    std::string run;
    TreeRank treeRank;
    uint64_t memoryBytes = 0;
    Clock::duration age{}; ///< Of the run, if it has had other stagers.
  };

  Monitor(const Settings &settings, const StagerProtocol &protocol,
          StagerGroupLink &group, Mailbox &loop);

  void note(const StepRecord &record);
  /// At rest, a stager may be about to stop: it tells what it has measured at
  /// once, and otherwise nothing.
  void keepTime(Instant now, bool isAtRest);

  // For the lead.

  void note(const note::Published &step);
  void note(StagerMetrics figures);
  std::string answer();
  /// On the others, it does nothing.
  void writeLastLine();

private:
  void tellLead(bool withBacklog);
  void writeStatus(Instant now);
  void write(std::string lines);

  const TreeRank treeRank;
  const StagerProtocol &protocol;
  StagerGroupLink &group;
  const Instant began;

  MetricsCollector meter;
  Backlog backlog;
  bool hasMeasured = true; ///< Since it last told the lead.
  Instant nextTelling;

  StatusBoard board;
  bool hasNews = true; ///< Since the last status line.
  uint64_t writtenPlans = 0;
  Instant nextLine;

  MetricsWriter file;
  bool hasComplained = false;
  std::atomic<uint64_t> unwrittenBytes = 0;
  std::optional<WorkerThread> writing; ///< Last, so that it stops first.
};

} // namespace ds
