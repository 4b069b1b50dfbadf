// The state of a run's stages, as its journals and its ledger have it.
#pragma once

#include "runtime/pipeline/Ledger.h"
#include "runtime/pipeline/StageFolder.h"

namespace ds {

struct StageTotals {
  uint64_t steps = 0, kept = 0, storedBytes = 0;
  uint64_t stepsBeforeRecovery = 0;
  double latencySeconds = 0, longestLatencySeconds = 0; ///< The sum, the most.
  std::string lastFailure;
  bool endedBadly = false;

  /// Its own last failure stands, if it has one.
  void add(const StageTotals &more);
};

class StageState {
public:
  /// `graph` must outlive it.
  StageState(StageFolder folder, const Graph &graph);

  /// Reads the ledger, and what earlier runs did in the stages that are still
  /// the same. Call it once, and first.
  Status open();
  /// For a run whose journals are whole: open(), and all that follows from
  /// them.
  Expected<Flow::Changes> readToEnd();
  struct News {
    std::vector<StageStep> published;
    std::vector<ledger::Turned> turns; ///< That new events call for.
  };
  /// Reads what the journals have gained. Absent if that is nothing.
  std::optional<News> readJournals();
  /// Once the journals are whole, and have been read.
  void close();
  /// `step` is negative if the event has none.
  std::vector<ledger::Turned> turnsFor(const std::string &event,
                                       int64_t step) const;
  void apply(const ledger::Entry &entry);

  /// What the stage's last step before this one left for it.
  std::string carryFor(const StageStep &task) const;

  Flow flow;
  std::map<std::string, ledger::Share> shares;
  std::map<std::string, StageTotals> totals;
  std::vector<std::string> trades; ///< Why each was made.

private:
  void inherit();
  void takeUnnotedFiles(const SourceService &source);
  void add(const ledger::Finished &entry);
  void add(const ledger::Turned &entry);
  void add(const ledger::Traded &entry);
  void add(const ledger::Reopened &);
  void add(const ledger::EndedBadly &entry) {
    totals[entry.stage].endedBadly = true;
  }

  const StageFolder folder;
  const Graph &graph;
  std::map<Path, uint64_t> journalOffsets;
  /// By stream. The lead has noted every file up to that step.
  std::map<std::string, int64_t> settledByLead;
  std::map<StageStep, std::string> carries, earlierCarries;
  uint64_t eventsRead = 0, eventsHeard = 0;
};

} // namespace ds
