#include "runtime/model/FeatureShares.h"

#include <algorithm>

namespace ds {
namespace {

/// Shares that do not fit together are left for mergeFeatures() to report.
bool absorb(FeatureShare &left, FeatureShare &right) {
  if (left.ranks != right.ranks || left.firstRank % (2 * left.ranks) != 0 ||
      left.firstRank + left.ranks != right.firstRank)
    return false;
  if (left.features.empty()) {
    left.features = std::move(right.features);
  } else if (!right.features.empty()) {
    Expected<FeatureSet> both = mergeFeatures(
        left.features,
        std::array<const FeatureSet *, 2>{&left.features, &right.features});
    if (!both)
      return false;
    left.features = std::move(*both);
  }
  left.ranks *= 2;
  return true;
}

} // namespace

void condense(std::vector<FeatureShare> &shares) {
  std::ranges::sort(shares, {}, &FeatureShare::firstRank);
  for (FeatureShare &share : std::exchange(shares, {})) {
    shares.push_back(std::move(share));
    while (shares.size() > 1 && absorb(shares.end()[-2], shares.back()))
      shares.pop_back();
  }
}

} // namespace ds
