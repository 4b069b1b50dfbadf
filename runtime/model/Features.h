// Summaries of the values that operators observe, and their merging.
#pragma once

#include "runtime/model/Schema.h"

#include <limits>

namespace ds {

enum class FeatureKind : uint8_t {
  Moments,
  Histogram,
  Quantiles,
  Last = Quantiles
};

/// Weighted sums. The deviations are taken from an origin near the mean, which
/// keeps the variance accurate when the mean dwarfs the spread.
struct Moments {
  double count = 0;
  double sum = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double origin = 0;
  double deviations = 0;
  double squaredDeviations = 0;
  DS_WIRE(count, sum, min, max, origin, deviations, squaredDeviations)

  bool empty() const { return min > max; }
  void merge(const Moments &other);
};

/// What was observed into one element of a feature.
struct Summary {
  uint64_t nan = 0;
  Moments moments; ///< Unused by a histogram.
  /// The bins that are not empty, in rising order. A histogram's are `under`
  /// (0), its own, then `over`; a sketch's are given by sketchKey().
  std::vector<uint32_t> keys;
  std::vector<double> weights;
  DS_WIRE(nan, moments, keys, weights)

  void merge(const Summary &other);
};

struct Feature {
  std::string op; ///< The operator that declares it.
  std::string name;
  FeatureKind kind = FeatureKind::Moments;
  std::vector<uint64_t> shape; ///< Empty unless it is an array of features.
  bool weighted = false;       ///< If not, its counts are whole numbers.
  uint32_t bins = 0;           ///< With `lo` and `hi`, for a histogram.
  double lo = 0;
  double hi = 0;
  std::vector<Summary> elements;
  DS_WIRE(op, name, kind, shape, weighted, bins, lo, hi, elements)
};

/// The quantile sketch has a bin for each sign, exponent and six leading bits
/// of a double. A bin is at most 1/64 of its values wide, so its middle is
/// within 0.8 % of them. Bins include their outer edge, so zero has its own.
inline constexpr unsigned sketchDroppedBits = 46;
inline constexpr uint32_t sketchZeroKey = 1U << (63 - sketchDroppedBits);
inline constexpr uint32_t sketchBins = 2 * sketchZeroKey;

/// Rises with `value`, which must not be NaN.
uint32_t sketchKey(double value);

/// NaN if the sketch is empty or `p` is NaN; `p` is clamped to [0, 1].
double quantile(const Summary &summary, double p);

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

/// The names of a kind's statistics, in the order of statisticsOf().
std::span<const std::string_view> statisticNames(FeatureKind kind);

/// One statistic of every element, in order.
std::vector<double> statisticValues(const Feature &feature,
                                    std::string_view name);

} // namespace ds
