// The lead's part in a reduction. The outlines bring it the stagers' partial
// results, and it writes their sum as a lone writer would any other block.
#pragma once

#include "runtime/reduce/Results.h"
#include "runtime/store/write/Outline.h"
#include "runtime/store/write/StepFile.h"

namespace ds {

/// All that the ranks have made of one step.
struct MergedStep {
  Tables sums;
  Attributes attributes; ///< Of the step, and of the fields that were reduced.
  note::Published summary;
  std::vector<int32_t> ranks; ///< Those that it has.
  uint64_t ordinal = 0;
};

/// `outlines` are those of all ranks. Sets the step's `missingRanks`.
Expected<MergedStep> mergeOutlines(ServiceStep &step,
                                   std::vector<Outline> outlines);

/// Leaves `step` with one block, which has the results.
void setResults(ServiceStep &step, Results results, int32_t rank,
                uint64_t seen);

/// Both of those. It leaves `outlines` with that block's.
Status finishReduction(const OutputFolder &output, ServiceStep &step,
                       std::vector<Outline> &outlines);

/// The ranks whose sums are in a step file.
std::vector<int32_t> readReducedRanks(const Path &stepFile);

} // namespace ds
