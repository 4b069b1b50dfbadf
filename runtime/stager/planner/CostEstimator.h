// Turns one stream's measurements into the costs that its Placer needs. No I/O.
//
// Each output tells what the present placement costs. What the others would
// cost comes from a profile of one raw block, which is taken only if a move
// could pay, and again when the data changes.
#pragma once

#include "runtime/stager/planner/Profile.h"
#include "runtime/stager/protocol/StepRecord.h"

namespace ds {

class CostEstimator {
public:
  struct Advice {
    std::optional<int32_t> rankToSample;
    std::optional<Placer::Decision> decision;
  };

  /// `newest` is the stream's newest plan.
  Advice observe(const StepRecord &record, const Plan &newest);
  void noteProfile(Profile taken);

private:
  /// Sums over one output.
  struct Totals {
    double inputBytes = 0, sentBytes = 0, outputBytes = 0;
    double kernelSeconds = 0, filterSeconds = 0, linkSeconds = 0;
    double blockedSeconds = 0, betweenSeconds = 0; ///< Of the slowest rank.
    double largestBlockBytes = 0;
    int32_t slowestRank = 0;
  };
  /// What the profile is taken to stand for.
  struct Baseline {
    double secondsPerByte = 0, keptShare = 0;
  };

  Totals sum(const StepRecord &record);
  bool hasDrifted(const StepRecord &record, const Totals &totals);
  /// Absent if the profile lacks a service.
  std::optional<StreamCosts> costsOf(const StepRecord &record,
                                     const Totals &totals);

  Placer placer;
  Profile profile;
  /// By the services that an output was owed to.
  std::map<std::vector<ServiceKey>, Baseline> baselines;
  uint32_t driftedOutputs = 0;
  /// The first output in a new place pays for a compile, and is passed over.
  uint32_t warmEdition = UINT32_MAX;
  uint64_t nextSample = 0, sampleGap = 0;
  bool awaitsProfile = false;

  Instant lastLanded;
  double linkBytes = 0, linkSeconds = 0, copySecondsPerByte = 0;
  double tapSlowdown = 1, stagerSlowdown = 1;
};

} // namespace ds
