// The part of the merge of features that one stager can do for its own ranks.
#pragma once

#include "runtime/model/Features.h"

namespace ds {

/// The features of a whole branch of the tree over ranks. Given to
/// mergeFeatures() as its first rank's, it stands for them all, bit for bit.
struct FeatureShare {
  int32_t firstRank = 0, ranks = 1;
  FeatureSet features; ///< Empty if none of them has any.
  DS_WIRE(firstRank, ranks, features)
};

/// Sorts the shares, and merges every two that make up a branch. Consecutive
/// ranks come down to two shares, at most, for each level of the tree.
void condense(std::vector<FeatureShare> &shares);

} // namespace ds
