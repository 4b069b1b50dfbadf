// What a run's stages have done, and what they have left.
#pragma once

#include "runtime/journal/OutputFolder.h"

#include <set>

namespace ds {

struct StageSummary {
  std::string name;
  bool isOffline = false, leavesFiles = false, hasParts = false;
  uint32_t workers = 0;
  uint64_t steps = 0, kept = 0, storedBytes = 0;
  uint64_t recoveredSteps = 0; ///< By the last `ds recover`.
  double meanLatencySeconds = 0, longestLatencySeconds = 0;
  std::vector<int64_t> failedSteps, owedSteps;
  std::string lastFailure;
};

struct PipelineSummary {
  std::vector<StageSummary> stages;
  std::set<std::string> unstored;

  /// It has no stages if the run had none.
  static Expected<PipelineSummary> read(const OutputFolder &output,
                                        const std::string &run);

  /// Adds the totals and the debts of the job's run before this one.
  void addEarlier(const PipelineSummary &earlier);

  /// Whether all is done, but for what stages that are offline owe.
  bool isSound() const;
  /// A line for each stage that has left something.
  std::string describeDebts(const Path &output) const;
};

} // namespace ds
