#include "runtime/model/Features.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace ds {
namespace {

constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

void moveOrigin(Moments &moments, double origin) {
  double shift = moments.origin - origin;
  moments.squaredDeviations +=
      shift * (2 * moments.deviations + shift * moments.count);
  moments.deviations += shift * moments.count;
  moments.origin = origin;
}

void moveOrigins(Comoments &sums, double originX, double originY) {
  double shiftX = sums.originX - originX, shiftY = sums.originY - originY;
  sums.deviationsX += shiftX * sums.count;
  sums.products += shiftX * sums.deviationsY + shiftY * sums.deviationsX;
  sums.deviationsY += shiftY * sums.count;
  sums.originX = originX;
  sums.originY = originY;
}

void keepFirst(std::vector<double> &own, const std::vector<double> &other) {
  if (own.empty() ||
      (!other.empty() && std::ranges::lexicographical_compare(other, own)))
    own = other;
}

double middleOfBin(uint32_t key) {
  if (key == sketchZeroKey)
    return 0;
  bool negative = key < sketchZeroKey;
  uint64_t edge = uint64_t(negative ? sketchZeroKey - key : key - sketchZeroKey)
                  << sketchDroppedBits;
  double magnitude = std::bit_cast<double>(edge);
  if (std::isfinite(magnitude))
    magnitude = std::bit_cast<double>(edge - (1ULL << (sketchDroppedBits - 1)));
  return negative ? -magnitude : magnitude;
}

double weightOf(const Summary &summary, uint32_t key) {
  auto found = std::ranges::lower_bound(summary.keys, key);
  if (found == summary.keys.end() || *found != key)
    return 0;
  return summary.weights[found - summary.keys.begin()];
}

double scalarStatistic(const Feature &feature, const Summary &summary,
                       std::string_view name) {
  const Moments &moments = summary.moments;
  if (name == "nan")
    return double(summary.nan);
  if (name == "under" || name == "over")
    return weightOf(summary, name == "under" ? 0 : feature.bins + 1);
  if (name == "count")
    return moments.count;
  if (name == "sum")
    return moments.sum;
  if (moments.empty())
    return notANumber;
  if (name == "min" || name == "max")
    return name == "min" ? moments.min : moments.max;
  double offset = moments.deviations / moments.count;
  if (name == "mean")
    return std::isfinite(offset) ? moments.origin + offset
                                 : moments.sum / moments.count;
  double variance = moments.squaredDeviations / moments.count - offset * offset;
  return variance < 0 ? 0 : variance;
}

double covariance(const Feature &feature, size_t a, size_t b) {
  const Summary &first = feature.elements[std::min(a, b)];
  if (a == b)
    return scalarStatistic(feature, first, "variance");
  size_t pair = std::max(a, b) - std::min(a, b) - 1;
  if (pair >= first.pairs.size())
    return notANumber;
  const Comoments &sums = first.pairs[pair];
  return sums.products / sums.count -
         (sums.deviationsX / sums.count) * (sums.deviationsY / sums.count);
}

/// Shares come from other processes and from logs, so nothing is assumed.
bool matches(const Feature &share, const Feature &declared) {
  uint32_t keyLimit =
      share.kind == FeatureKind::Histogram ? share.bins + 2 : sketchBins;
  return share.op == declared.op && share.name == declared.name &&
         share.kind == declared.kind && share.bins == declared.bins &&
         share.shape == declared.shape && share.isVector == declared.isVector &&
         share.labelLength == declared.labelLength &&
         share.elements.size() == declared.elements.size() &&
         std::ranges::all_of(share.elements, [&](const Summary &summary) {
           return summary.keys.size() == summary.weights.size() &&
                  std::ranges::is_sorted(summary.keys) &&
                  (summary.keys.empty() || summary.keys.back() < keyLimit);
         });
}

bool sameEdge(double a, double b) {
  return a == b || (std::isnan(a) && std::isnan(b));
}

FeatureSet mergeTree(const FeatureSet &empty,
                     std::span<const FeatureSet *const> shares) {
  while (!shares.empty() && !shares.back())
    shares = shares.first(shares.size() - 1);
  if (shares.size() <= 1)
    return shares.empty() ? empty : *shares[0];
  size_t half = std::bit_ceil(shares.size()) / 2;
  FeatureSet left = mergeTree(empty, shares.first(half));
  FeatureSet right = mergeTree(empty, shares.subspan(half));
  for (size_t f = 0; f < left.size(); ++f)
    for (size_t e = 0; e < left[f].elements.size(); ++e)
      left[f].elements[e].merge(right[f].elements[e]);
  return left;
}

} // namespace

void Moments::merge(const Moments &other) {
  if (other.empty())
    return;
  if (empty()) {
    *this = other;
    return;
  }
  Moments added = other;
  double mean = origin + (deviations + other.deviations +
                          (other.origin - origin) * other.count) /
                             (count + other.count);
  moveOrigin(*this, std::isfinite(mean) ? mean : origin);
  moveOrigin(added, origin);
  count += added.count;
  sum += added.sum;
  min = std::min(min, added.min);
  max = std::max(max, added.max);
  deviations += added.deviations;
  squaredDeviations += added.squaredDeviations;
}

void Comoments::merge(const Comoments &other) {
  if (std::isnan(other.originX))
    return;
  if (std::isnan(originX)) {
    *this = other;
    return;
  }
  Comoments added = other;
  moveOrigins(added, originX, originY);
  auto middle = [total = count + added.count](double origin, double sum) {
    return std::isfinite(origin + sum / total) ? origin + sum / total : origin;
  };
  moveOrigins(*this, middle(originX, deviationsX + added.deviationsX),
              middle(originY, deviationsY + added.deviationsY));
  moveOrigins(added = other, originX, originY);
  count += added.count;
  deviationsX += added.deviationsX;
  deviationsY += added.deviationsY;
  products += added.products;
}

void Summary::merge(const Summary &other) {
  pairs.resize(std::max(pairs.size(), other.pairs.size()));
  for (size_t i = 0; i < other.pairs.size(); ++i)
    pairs[i].merge(other.pairs[i]);
  keepFirst(least, other.least);
  keepFirst(greatest, other.greatest);
  arrivals.count += other.arrivals.count;
  arrivals.rows.insert(arrivals.rows.end(), other.arrivals.rows.begin(),
                       other.arrivals.rows.end());
  nan += other.nan;
  moments.merge(other.moments);
  std::vector<uint32_t> allKeys;
  std::ranges::set_union(keys, other.keys, std::back_inserter(allKeys));
  std::vector<double> allWeights;
  for (uint32_t key : allKeys)
    allWeights.push_back(weightOf(*this, key) + weightOf(other, key));
  keys = std::move(allKeys);
  weights = std::move(allWeights);
}

uint32_t sketchKey(double value) {
  constexpr uint64_t roundUp = (1ULL << sketchDroppedBits) - 1;
  auto magnitude =
      uint32_t((std::bit_cast<uint64_t>(std::fabs(value)) + roundUp) >>
               sketchDroppedBits);
  return value < 0 ? sketchZeroKey - magnitude : sketchZeroKey + magnitude;
}

double quantile(const Summary &summary, double p) {
  const Moments &moments = summary.moments;
  if (moments.empty() || std::isnan(p))
    return notANumber;
  if (p <= 0 || p >= 1)
    return p <= 0 ? moments.min : moments.max;
  double wanted =
      p * std::accumulate(summary.weights.begin(), summary.weights.end(), 0.0);
  double reached = 0;
  for (size_t i = 0; i < summary.keys.size(); ++i) {
    reached += summary.weights[i];
    if (reached >= wanted)
      return std::clamp(middleOfBin(summary.keys[i]), moments.min, moments.max);
  }
  return moments.max;
}

Expected<FeatureSet> mergeFeatures(const FeatureSet &empty,
                                   std::span<const FeatureSet *const> byRank) {
  for (size_t rank = 0; rank < byRank.size(); ++rank) {
    const FeatureSet *share = byRank[rank];
    if (!share)
      continue;
    std::string whose = "rank " + std::to_string(rank);
    if (!std::ranges::equal(*share, empty, matches))
      return Error{"the features of " + whose +
                   " are not those that the service declares"};
    for (size_t f = 0; f < empty.size(); ++f)
      if (!sameEdge((*share)[f].lo, empty[f].lo) ||
          !sameEdge((*share)[f].hi, empty[f].hi))
        return Error{"the histogram " + quote(empty[f].name) + " of " + whose +
                     " has other edges than this step's params give"};
  }
  return mergeTree(empty, byRank);
}

std::vector<std::string_view> statisticNames(const Feature &feature) {
  if (feature.kind == FeatureKind::Histogram)
    return {"counts", "edges", "under", "over", "nan"};
  std::vector<std::string_view> names = {"count", "nan",  "min",     "max",
                                         "sum",   "mean", "variance"};
  if (feature.isVector)
    names.emplace_back("covariance");
  if (feature.labelLength > 0)
    names.insert(names.end(), {"argmin", "argmax"});
  return names;
}

uint64_t statisticLength(const Feature &feature, std::string_view name) {
  if (name == "counts" || name == "edges")
    return feature.bins + (name == "edges" ? 1 : 0);
  if (name == "covariance")
    return feature.elements.size();
  return name.starts_with("arg") && feature.labelLength > 1
             ? feature.labelLength
             : 0;
}

std::vector<double> statisticValues(const Feature &feature,
                                    std::string_view name) {
  std::vector<double> values;
  for (const Summary &summary : feature.elements) {
    if (name == "covariance") {
      for (size_t other = 0; other < feature.elements.size(); ++other)
        values.push_back(
            covariance(feature, &summary - feature.elements.data(), other));
    } else if (name.starts_with("arg")) {
      const std::vector<double> &extreme =
          name == "argmin" ? summary.least : summary.greatest;
      for (size_t i = 1; i <= feature.labelLength; ++i)
        values.push_back(i < extreme.size() && !summary.moments.empty()
                             ? extreme[i]
                             : notANumber);
    } else if (name == "counts") {
      for (uint32_t bin = 0; bin < feature.bins; ++bin)
        values.push_back(weightOf(summary, bin + 1));
    } else if (name == "edges") {
      double width = (feature.hi - feature.lo) / feature.bins;
      for (uint32_t bin = 0; bin < feature.bins; ++bin)
        values.push_back(bin == 0 ? feature.lo : feature.lo + bin * width);
      values.push_back(feature.hi);
    } else {
      values.push_back(scalarStatistic(feature, summary, name));
    }
  }
  return values;
}

std::vector<Statistic> statisticsOf(const Feature &feature) {
  std::vector<Statistic> statistics;
  for (std::string_view name : statisticNames(feature)) {
    Statistic statistic{std::string(name), ScalarType::F64, feature.shape};
    if (uint64_t length = statisticLength(feature, name))
      statistic.shape.push_back(length);
    std::vector<double> values = statisticValues(feature, name);
    bool isCount =
        name.starts_with("count") || name == "under" || name == "over";
    if (name == "nan" || (isCount && !feature.weighted)) {
      statistic.type = ScalarType::I64;
      std::vector<int64_t> whole;
      for (double count : values)
        whole.push_back(std::fabs(count) < 0x1p63 ? int64_t(count) : INT64_MAX);
      statistic.value = copyBytes(whole.data(), whole.size() * sizeof(int64_t));
    } else {
      statistic.value =
          copyBytes(values.data(), values.size() * sizeof(double));
    }
    statistics.push_back(std::move(statistic));
  }
  return statistics;
}

} // namespace ds
