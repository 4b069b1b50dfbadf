// The lead's view of the whole job, as JSON. It does no I/O and reads no clock.
#pragma once

#include "runtime/journal/Notes.h"
#include "runtime/stager/metrics/StagerMetrics.h"
#include "runtime/stager/protocol/LiveStream.h"
#include "runtime/store/MetricsLog.h"
#include "runtime/support/Clock.h"

#include <deque>
#include <map>

namespace ds {

/// The sum of what a service has published.
struct ServiceTotals {
  uint32_t version = 1; ///< The highest.
  uint64_t steps = 0, seen = 0, kept = 0, inputBytes = 0, storedBytes = 0;
  uint64_t blocks = 0, blocksInTap = 0, blocksSpecialized = 0;
  std::vector<int64_t> incompleteSteps;
  int64_t lastStep = -1;

  void add(const note::Published &step);
  /// As members of a service in a status.
  Json describe(uint64_t queuedSteps) const;
};

/// How fast a service has stored steps of late.
class RecentRate {
public:
  struct Amount {
    double steps = 0, inputBytes = 0, storedBytes = 0;
  };

  void add(Instant now, Amount total);
  /// Over the last ten seconds or the last two steps, whichever is longer. It
  /// falls once a step is overdue. Absent before the second step.
  std::optional<Amount> perSecond(Instant now) const;

private:
  struct Mark {
    Instant time;
    Amount total;
  };
  std::deque<Mark> marks; ///< A second or more apart, but for the last.
};

class StatusBoard {
public:
  StatusBoard(std::string run, uint32_t stagers, uint64_t memoryBytes,
              Instant began);

  void note(const note::Published &step, Instant now);
  /// Returns a line for each sampled output whose ranks are now all in.
  std::string note(StagerMetrics figures,
                   const std::vector<LiveStream> &streams);

  enum class Use : uint8_t { Answer, Line, LastLine };
  /// Only an answer lists the stagers, of which there may be thousands.
  std::string status(const std::vector<LiveStream> &streams, Use use,
                     Instant now, int64_t unixMs) const;

private:
  struct Totals : ServiceTotals {
    RecentRate rate;
  };

  Json describeStream(const LiveStream &stream) const;
  /// The members that a service has even once it is removed.
  void addMetrics(Json &service, const std::string &name, bool isRunning,
                  Instant now) const;

  std::string run;
  uint64_t memoryBytes;
  Instant began;
  std::vector<StagerMetrics> stagers;
  std::map<std::string, Totals> totals;
  std::map<std::pair<std::string, uint64_t>, StepTimes> partial;
};

} // namespace ds
