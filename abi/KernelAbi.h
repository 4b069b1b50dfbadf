// The memory that compiled code and its driver share. Any change here needs a
// new imageVersion.
#pragma once

#include "runtime/model/Features.h"
#include "runtime/model/Marshal.h"

namespace ds::abi {

/// The most records that one call of a record loop is given. It is given whole
/// groups, or else less than one.
inline constexpr int64_t tileRecords = 512;

/// Record `r` is summed in lane `r % lanes`, and every foldRecords the lanes
/// are merged in order. That fixes the rounding for any vector width.
inline constexpr int64_t lanes = 8;
inline constexpr int64_t foldRecords = 1 << 16;
/// A loop with no sums may run this many records at a time.
inline constexpr int64_t mostLanes = 16;

/// Whether the lanes of a feature's weighted bins are merged then too, and not
/// only at the end, as they are if that would take longer than to fill them.
inline bool foldsBins(const Feature &feature) {
  constexpr uint64_t mostBins = 1 << 14, usualSketchBins = 1 << 10;
  return feature.weighted && feature.kind != FeatureKind::Moments &&
         feature.elements.size() * (feature.kind == FeatureKind::Histogram
                                        ? feature.bins
                                        : usualSketchBins) <=
             mostBins;
}

/// A loop reads whole groups of records from a field of up to this
/// stride, so the driver pads the last group. Other fields are read exactly.
inline constexpr uint64_t paddedStrideBytes = 256;

inline constexpr int64_t noFault = std::numeric_limits<int64_t>::max();

struct ServiceState {
  int64_t kept = 0;     ///< Where in the columns the next record goes.
  int64_t lastKept = 0; ///< By the previous tile; steers prefetching.
  int64_t faultRecord = noFault;
  int64_t faultSite = 0;
  int64_t faultValue = 0;
};

/// The most rows of a table that one record may add to.
inline constexpr uint64_t maxShares = 64;

/// Where a service's reduction keeps its rows, which runtime/reduce/Rows.h
/// describes.
struct Table {
  uint64_t *rows = nullptr;
  int64_t capacity = 0; ///< In rows; at least 1.
  /// Replaces each key with the number of its row, and may add rows. If null,
  /// they are the same.
  void (*locate)(Table *table, int64_t *keys, int64_t count) = nullptr;
};

/// The one argument of every compiled function.
struct Frame {
  const std::byte *const *fields = nullptr; ///< At record `first`.
  std::byte *const *columns = nullptr;
  /// A loop that keeps its whole tile may leave a gap in a column, and say here
  /// where those bytes are.
  const std::byte **unstaged = nullptr;
  std::byte *const *arguments = nullptr; ///< As Image::arguments lists them.
  /// Accumulators; in a `specialize` body, each feature's array of Summary.
  std::byte *const *features = nullptr;
  ServiceState *services = nullptr;
  int64_t *tallies = nullptr;   ///< Records that reached later operators.
  uint8_t *notices = nullptr;   ///< A flag for each site.
  std::byte *scratch = nullptr; ///< Large variables, and a tile's results.
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 0;
  int64_t rank = 0;
  Table *const *tables = nullptr; ///< For each service.
  /// A power of two, and no less than a tile. While it reads one window of so
  /// many records, a loop that reads one array prefetches the next.
  int64_t windowRecords = 0;
  /// If not null, each of Sweep::conditions has tileRecords bytes here. A group
  /// leaves a byte, with a bit for each of its records that passes.
  uint8_t *survey = nullptr;
};

using Function = void (*)(Frame *);

/// A loop that scatters only leaves its tile's terms in the scratch area. The
/// function whose name has this added then adds them to the tables.
inline constexpr std::string_view adderSuffix = ".add";

/// Every function that compiled code may call has a name with this prefix,
/// apart from those that LLVM itself introduces.
inline constexpr std::string_view importPrefix = "ds.";

/// A feature's accumulator starts with a histogram's range, on its own line.
struct alignas(64) Range {
  double lo = 0;
  double hi = 0;
  double binsPerUnit = 0;
};

/// Each element then has these rows of `lanes` doubles, unless it is a
/// histogram.
enum Row : uint8_t {
  Count,
  Nan,
  Min,
  Max,
  Sum,
  Origin,
  Deviations,
  SquaredDeviations,
  RowCount
};

/// A sketch flags the groups of bins that it uses, so that the rest of its
/// table is never touched.
inline constexpr uint32_t sketchGroupBins = 64;
/// No value has this key, so it takes what is not to be counted.
inline constexpr uint32_t sketchSpareKey = 0;

/// Where the parts of one element lie. A bin is an int64, or with weights a
/// double for each lane. A histogram's bins are `under`, its own, `over`,
/// `nan` and a spare one.
struct ElementLayout {
  uint64_t flagsOffset = 0;
  uint64_t binsOffset = 0;
  uint64_t binBytes = 0;
  uint64_t sizeBytes = 0;

  constexpr ElementLayout(FeatureKind kind, uint64_t bins, bool weighted) {
    bool sketch = kind == FeatureKind::Quantiles;
    bool histogram = kind == FeatureKind::Histogram;
    flagsOffset = histogram ? 0 : sizeof(double) * lanes * uint64_t(RowCount);
    binsOffset = flagsOffset + (sketch ? sketchBins / sketchGroupBins : 0);
    binBytes = sizeof(double) * (weighted ? lanes : 1);
    uint64_t slots = histogram ? bins + 4 : 0;
    sizeBytes = binsOffset + binBytes * (sketch ? sketchBins : slots);
  }
};

/// The rows for two components of a vector, as in Comoments.
enum PairRow : uint8_t {
  PairCount,
  OriginX,
  OriginY,
  DeviationsX,
  DeviationsY,
  Products,
  PairRowCount
};

/// What follows the last element. First come the rows of each pair of elements,
/// in the order (0, 1), (0, 2), ... (1, 2), if so few could be a vector. Then,
/// for each element, come those of Summary's `least` and of its `greatest`.
struct ExtrasLayout {
  static constexpr uint64_t rowBytes = sizeof(double) * lanes;
  static constexpr uint64_t pairBytes = rowBytes * uint64_t(PairRowCount);

  uint64_t pairsOffset = 0;
  uint64_t extremesOffset = 0;
  uint64_t extremeBytes = 0;
  uint64_t endOffset = 0;

  constexpr ExtrasLayout(const ElementLayout &element, uint64_t elements,
                         uint64_t labelLength) {
    uint64_t pairs =
        elements <= maxObservedComponents ? elements * (elements - 1) / 2 : 0;
    pairsOffset = sizeof(Range) + element.sizeBytes * elements;
    extremesOffset = pairsOffset + pairBytes * pairs;
    extremeBytes = labelLength > 0 ? rowBytes * (1 + labelLength) : 0;
    endOffset = extremesOffset + 2 * extremeBytes * elements;
  }
};

} // namespace ds::abi
