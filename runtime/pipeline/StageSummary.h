// What a run's stages have done, and what they have left.
#pragma once

#include "runtime/pipeline/StageState.h"

#include <set>

namespace ds {

struct StageSummary {
  std::string name;
  bool isOffline = false, leavesFiles = false, hasParts = false;
  uint32_t workers = 0;
  StageTotals total;
  std::vector<int64_t> failedSteps, owedSteps;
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
