#include "runtime/model/FeatureShares.h"

#include <bit>
#include <cmath>
#include <gtest/gtest.h>

namespace ds {
namespace {

/// Values so unlike that the order of a sum shows in its bits.
FeatureSet observe(int32_t rank) {
  double value = std::exp(17 * std::sin(rank));
  return {{.name = "m",
           .elements = {{.moments = {1, value, value, value, value}}}}};
}

Bytes merge(const std::vector<FeatureShare> &shares, int32_t ranks) {
  std::vector<const FeatureSet *> byRank(ranks);
  for (const FeatureShare &share : shares)
    byRank[share.firstRank] =
        share.features.empty() ? nullptr : &share.features;
  return encode(*mergeFeatures({{.name = "m", .elements = {{}}}}, byRank));
}

TEST(FeatureShares, GiveTheSameBitsHoweverTheRanksAreDividedUp) {
  for (int32_t ranks : {1, 2, 7, 64, 101})
    for (int32_t stagers = 1; stagers <= 9; ++stagers) {
      std::vector<FeatureShare> each, condensed;
      std::vector<std::vector<FeatureShare>> byStager(stagers);
      for (int32_t rank = 0; rank < ranks; ++rank) {
        each.push_back({rank, 1, rank % 5 == 4 ? FeatureSet() : observe(rank)});
        byStager[rank * stagers / ranks].push_back(each.back());
      }
      for (std::vector<FeatureShare> &own : byStager) {
        condense(own);
        EXPECT_LE(own.size(), 2 * std::bit_width(uint32_t(ranks)));
        condensed.insert(condensed.begin(), own.begin(), own.end());
      }
      condense(condensed);
      EXPECT_EQ(condensed.size(), std::popcount(uint32_t(ranks)));
      EXPECT_EQ(merge(condensed, ranks), merge(each, ranks));
    }
}

} // namespace
} // namespace ds
