#include "test/compiler/interpreter/Tally.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ds {
namespace {

uint32_t histogramKey(const Feature &feature, double x) {
  if (x < feature.lo)
    return 0;
  if (x >= feature.hi)
    return feature.bins + 1;
  double bin =
      std::floor((x - feature.lo) * (feature.bins / (feature.hi - feature.lo)));
  return 1 + uint32_t(bin > 0 ? std::min(bin, feature.bins - 1.0) : 0);
}

} // namespace

void Tally::observe(const Feature &feature, int64_t record, double value,
                    double weight) {
  if (std::exchange(period, record / abi::foldRecords) !=
      record / abi::foldRecords)
    fold();
  if (std::isnan(value) || std::isnan(weight)) {
    ++summary.nan;
    return;
  }
  if (weight == 0)
    return;
  size_t lane = record % abi::lanes;
  if (feature.kind == FeatureKind::Histogram) {
    bins[histogramKey(feature, value)][lane] += weight;
    return;
  }
  if (feature.kind == FeatureKind::Quantiles)
    bins[sketchKey(value)][lane] += weight;
  Moments &sums = lanes[lane];
  if (sums.empty())
    sums.origin = value;
  sums.min = std::min(sums.min, value);
  sums.max = std::max(sums.max, value);
  sums.count += weight;
  sums.sum += value * weight;
  double deviation = value - sums.origin;
  sums.deviations += deviation * weight;
  sums.squaredDeviations += deviation * weight * deviation;
}

void Tally::fold() {
  for (Moments &lane : lanes)
    summary.moments.merge(std::exchange(lane, {}));
}

Summary Tally::finish() {
  fold();
  for (const auto &[key, byLane] : bins) {
    if (double weight = std::accumulate(byLane.begin(), byLane.end(), 0.0);
        weight != 0) {
      summary.keys.push_back(key);
      summary.weights.push_back(weight);
    }
  }
  return summary;
}

} // namespace ds
