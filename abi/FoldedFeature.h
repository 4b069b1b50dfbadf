// On a GPU, each fold of records has its own accumulator for the sums whose
// order matters, and the host merges those as it would its threads'. Whole
// counts go to one accumulator for all.
#pragma once

#include "abi/KernelAbi.h"

namespace ds::abi {

/// The feature that a fold's accumulator is laid out for.
inline Feature foldedPart(Feature feature) {
  if (feature.kind == FeatureKind::Quantiles)
    feature.kind = FeatureKind::Moments;
  return feature;
}

inline uint64_t accumulatorBytes(const Feature &feature) {
  return ExtrasLayout({feature.kind, feature.bins, feature.weighted},
                      feature.elements.size(), feature.labelLength)
      .endOffset;
}

} // namespace ds::abi
