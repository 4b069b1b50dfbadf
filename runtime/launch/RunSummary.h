// What a run did, for the user.
#pragma once

#include "runtime/journal/RunHistory.h"
#include "runtime/pipeline/StageSummary.h"
#include "runtime/stager/metrics/StatusBoard.h"

namespace ds {

struct ServiceSummary : ServiceTotals {
  uint64_t retiredBytes = 0; ///< Of those stored, what keep_last has deleted.

  uint64_t bytesOnDisk() const { return storedBytes - retiredBytes; }
};

struct RunSummary {
  Path output;
  std::map<std::string, ServiceSummary> services;
  std::vector<note::TapReport> taps;
  note::StagerReport stager;
  /// Services whose stream no rank wrote, each with that stream's name.
  std::map<std::string, std::string> unfed;
  /// Ranks that never finalized, with a stager that never drained.
  std::vector<int64_t> unaccountedRanks;
  uint64_t recoveredFiles = 0;
  uint64_t keptLogs = 0, earlierLogs = 0;
  uint32_t restarts = 0;
  bool windowsAreStored = true;
  PipelineSummary pipeline;
  /// By service that stores a series, the steps that are not in it.
  std::map<std::string, std::vector<int64_t>> series;

  /// Once nothing more is being written. It passes over any other service,
  /// and the steps of runs before `firstRun`.
  void addSeries(const std::string &service, const std::string &firstRun);
  /// Whether every step of every service is in a complete file, but for what
  /// stages that are offline owe.
  bool whole() const;
  /// With `isVerbose`, also what a user can do nothing about.
  std::string render(bool isVerbose = false) const;
};

RunSummary summarize(const OutputFolder &output, const RunHistory &history);

} // namespace ds
