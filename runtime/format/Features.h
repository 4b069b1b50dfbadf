// Summaries of the values that operators observe, and their merging.
#pragma once

#include "runtime/format/Schema.h"

namespace ds {

struct Feature {
  std::string op; ///< The operator that declares it.
  std::string name;
  DS_WIRE(op, name)
};

/// Every feature of a service, over one block or several.
using FeatureSet = std::vector<Feature>;

/// Merges the ranks' shares in a fixed tree over rank numbers, so the result
/// does not depend on the order of arrival. A null entry is a rank with no
/// share; `empty` is the service's features over no records.
Expected<FeatureSet> mergeFeatures(const FeatureSet &empty,
                                   std::span<const FeatureSet *const> byRank);

/// One dataset under /ds/operators/OP/features/FEATURE in a step file.
struct Statistic {
  std::string name; ///< "count", "mean", "edges", ...
  ScalarType type = ScalarType::F64;
  std::vector<uint64_t> shape; ///< Empty for a scalar.
  Bytes value;
};

std::vector<Statistic> statisticsOf(const Feature &feature);

} // namespace ds
