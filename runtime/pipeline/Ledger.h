// What a run's stages have done, and how the workers are shared out, as JSON
// Lines. One line is one transaction; docs/formats.md gives the members.
#pragma once

#include "runtime/pipeline/Flow.h"
#include "runtime/store/MetricsLog.h"

namespace ds {

inline constexpr int ledgerFormatVersion = 1;

namespace ledger {

struct Finished {
  StageStep task;
  Flow::State state = Flow::State::Stored;
  /// False if the stage passed the step over.
  bool wasRun = true;
  std::string why; ///< Of a failure.
  uint64_t kept = 0, storedBytes = 0;
  /// In its workers; since its input was ready; since a stager published that.
  double runSeconds = 0, latencySeconds = 0, totalSeconds = 0;
  std::string carry; ///< For the stage's next step.
};

struct Turned {
  StageStep from;
  bool on = false;
  /// How many of the journal's events have been acted on, with this one.
  uint64_t eventsHeard = 0;
  bool isCommand = false; ///< And not a signal from within the job.
};

struct Share {
  uint32_t workers = 0;
  bool isPinned = false;
  bool operator==(const Share &) const = default;
};

/// It has every stage's share, and not the difference.
struct Traded {
  std::map<std::string, Share> shares;
  std::string why;
};

/// `ds recover` has begun: failed steps are tried again, and trades are void.
struct Reopened {};

/// A stage's program has failed in what it does after its last step.
struct EndedBadly {
  std::string stage;
};

using Entry = std::variant<Finished, Turned, Traded, Reopened, EndedBadly>;

} // namespace ledger

/// In order. A last line that was cut short is left out.
Status readLedger(const Path &path,
                  const std::function<void(ledger::Entry)> &visit);

class LedgerWriter {
public:
  LedgerWriter(Path path, bool syncs) : path(std::move(path)), syncs(syncs) {}

  void add(const ledger::Entry &entry);
  /// Act on an entry only after this.
  Status commit();

private:
  Status open();

  Path path;
  bool syncs;
  FileDescriptor file;
  uint64_t sizeBytes = 0;
  std::string pending;
};

} // namespace ds
