#include "test/compiler/interpreter/Tally.h"

#include "runtime/model/Origin.h"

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
  foldsBins = abi::foldsBins(feature);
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
  if (feature.weighted && outgrows(sums.count, sums.count + weight)) {
    double before = sums.deviations;
    double shift =
        recentre(sums.origin, sums.deviations, sums.count, value, weight);
    sums.squaredDeviations -=
        movedProducts(shift, before, shift, sums.deviations);
  }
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

void Tally::covary(int64_t record, size_t distance, double x, double y,
                   double weight) {
  pairs.resize(std::max(pairs.size(), distance));
  if (std::isnan(x) || std::isnan(y) || std::isnan(weight) || weight == 0)
    return;
  Comoments &sums = pairs[distance - 1][record % abi::lanes];
  if (outgrows(sums.count, sums.count + weight)) {
    double before = sums.deviationsX;
    double shiftX =
        recentre(sums.originX, sums.deviationsX, sums.count, x, weight);
    double shiftY =
        recentre(sums.originY, sums.deviationsY, sums.count, y, weight);
    sums.products -= movedProducts(shiftX, before, shiftY, sums.deviationsY);
  }
  if (std::isnan(sums.originX))
    std::tie(sums.originX, sums.originY) = std::pair(x, y);
  sums.count += weight;
  sums.deviationsX += (x - sums.originX) * weight;
  sums.deviationsY += (y - sums.originY) * weight;
  sums.products += (x - sums.originX) * weight * (y - sums.originY);
}

void Tally::locate(int64_t record, double value, double weight,
                   const std::vector<double> &label) {
  if (std::isnan(value) || std::isnan(weight) || weight == 0)
    return;
  for (std::vector<double> &kept : extremes[record % abi::lanes]) {
    std::vector<double> found = {std::exchange(value, -value)};
    found.insert(found.end(), label.begin(), label.end());
    kept.resize(found.size(), INFINITY);
    if (std::ranges::lexicographical_compare(found, kept))
      kept = found;
  }
}

void Tally::foldBins() {
  for (const auto &[key, byLane] : std::exchange(bins, {}))
    binTotals[key] += std::accumulate(byLane.begin(), byLane.end(), 0.0);
}

void Tally::fold() {
  if (foldsBins)
    foldBins();
  for (size_t lane = 0; lane < abi::lanes; ++lane) {
    auto [least, greatest] = std::exchange(extremes[lane], {});
    Summary own{.least = least, .greatest = greatest};
    for (auto &byLane : pairs)
      own.pairs.push_back(std::exchange(byLane[lane], {}));
    summary.merge(own);
  }
  for (Moments &lane : lanes)
    summary.moments.merge(std::exchange(lane, {}));
}

Summary Tally::finish() {
  fold();
  foldBins();
  for (auto [key, weight] : binTotals) {
    if (weight != 0) {
      summary.keys.push_back(key);
      summary.weights.push_back(weight);
    }
  }
  return summary;
}

} // namespace ds
