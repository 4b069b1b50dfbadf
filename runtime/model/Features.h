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

/// The same for two components of a vector, where neither is NaN.
struct Comoments {
  double count = 0;
  /// NaN until there is a pair.
  double originX = std::numeric_limits<double>::quiet_NaN(), originY = 0;
  double deviationsX = 0, deviationsY = 0;
  double products = 0;
  DS_WIRE(count, originX, originY, deviationsX, deviationsY, products)

  void merge(const Comoments &other);
};

/// Records that `track` has selected. A row is an id of 8 bytes, and then each
/// value that first() reads.
struct Arrivals {
  uint64_t count = 0;
  Bytes rows;
  DS_WIRE(count, rows)
};

/// Of a vector that is observed whole, and of a label.
inline constexpr uint32_t maxObservedComponents = 8;

/// What was observed into one element of a feature.
struct Summary {
  uint64_t nan = 0;
  Moments moments; ///< Unused by a histogram.
  /// The bins that are not empty, in rising order. A histogram's are `under`
  /// (0), its own, then `over`; a sketch's are given by sketchKey().
  std::vector<uint32_t> keys;
  std::vector<double> weights;
  /// With each later element, if they are the components of a vector.
  std::vector<Comoments> pairs;
  /// The least value and the negated greatest, each followed by its label. Of
  /// two such lists the one that sorts first is kept, so ties do not depend on
  /// the order of the records.
  std::vector<double> least, greatest;
  Arrivals arrivals;
  DS_WIRE(nan, moments, keys, weights, pairs, least, greatest, arrivals)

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
  bool isVector = false;    ///< Its elements are observed all at once.
  uint32_t labelLength = 0; ///< 0 if its values have no labels.
  DS_WIRE(op, name, kind, shape, weighted, bins, lo, hi, elements, isVector,
          labelLength)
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

/// In the order of statisticsOf().
std::vector<std::string_view> statisticNames(const Feature &feature);
/// How many values each element has of a statistic that is a list; else 0.
uint64_t statisticLength(const Feature &feature, std::string_view name);

/// One statistic of every element, in order.
std::vector<double> statisticValues(const Feature &feature,
                                    std::string_view name);

} // namespace ds
