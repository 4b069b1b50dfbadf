// Random services, layouts and blocks.
#pragma once

#include "test/compiler/differential/OperatorGenerator.h"
#include "test/compiler/support/Harness.h"

namespace ds::test {

/// Services that are fused into one kernel, and the data to run it on.
struct Case {
  uint64_t seed = 0;
  std::vector<ServiceProgram> services;
  /// For each service that is one plain C operator: that operator.
  std::vector<std::optional<GeneratedOperator>> plain;
  std::vector<Block> blocks; ///< All of one layout.
  bool foldsParams = false;
  std::vector<Tuning> tunings;

  /// What the global names of a service's first operator start with.
  std::string prefix(size_t service) const;
};

/// Most of those that are `forGpu` can run on one.
Case generateCase(uint64_t seed, bool forGpu = false);

} // namespace ds::test
