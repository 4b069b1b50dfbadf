#include "runtime/jit/Accumulator.h"

#include <algorithm>
#include <numeric>

namespace ds {
namespace {

using Rows = double[abi::RowCount][abi::lanes];
using PairRows = double[abi::PairRowCount][abi::lanes];

void clear(Rows &rows) {
  for (auto &row : rows)
    std::ranges::fill(row, 0.0);
  std::ranges::fill(rows[abi::Min], Moments().min);
  std::ranges::fill(rows[abi::Max], Moments().max);
}

} // namespace

Accumulator::Accumulator(const Feature &declared)
    : feature(declared),
      layout(declared.kind, declared.bins, declared.weighted),
      extras(layout, declared.elements.size(), declared.labelLength),
      memory(extras.endOffset),
      totals(abi::foldsBins(declared) ? extras.endOffset / abi::lanes : 0) {
  if (!data() || feature.kind == FeatureKind::Histogram)
    return;
  for (size_t index = 0; index < feature.elements.size(); ++index)
    clear(*reinterpret_cast<Rows *>(element(index)));
  clearExtras();
}

void Accumulator::clearExtras() {
  for (uint64_t offset = extras.pairsOffset;
       feature.isVector && offset < extras.extremesOffset;
       offset += sizeof(PairRows)) {
    PairRows &rows = *reinterpret_cast<PairRows *>(data() + offset);
    for (auto &row : rows)
      std::ranges::fill(row, 0.0);
    std::ranges::fill(rows[abi::OriginX], Comoments().originX);
  }
  std::fill(reinterpret_cast<double *>(data() + extras.extremesOffset),
            reinterpret_cast<double *>(data() + extras.endOffset),
            Moments().min);
}

void Accumulator::foldPairs(const Accumulator &other) {
  const auto *next = reinterpret_cast<const PairRows *>(
      other.data() + other.extras.pairsOffset);
  for (size_t later = feature.elements.size();
       Summary &summary : feature.elements) {
    summary.pairs.resize(--later);
    for (Comoments &sums : summary.pairs) {
      const PairRows &rows = *next++;
      for (int64_t lane = 0; lane < abi::lanes; ++lane)
        sums.merge({rows[abi::PairCount][lane], rows[abi::OriginX][lane],
                    rows[abi::OriginY][lane], rows[abi::DeviationsX][lane],
                    rows[abi::DeviationsY][lane], rows[abi::Products][lane]});
    }
  }
}

void Accumulator::foldExtremes(const Accumulator &other) {
  const auto *rows = reinterpret_cast<const double *>(
      other.data() + other.extras.extremesOffset);
  std::vector<double> found(1 + feature.labelLength);
  for (Summary &summary : feature.elements)
    for (std::vector<double> *kept : {&summary.least, &summary.greatest}) {
      for (int64_t lane = 0; lane < abi::lanes; ++lane) {
        for (size_t i = 0; i < found.size(); ++i)
          found[i] = rows[i * abi::lanes + lane];
        if (kept->empty() || std::ranges::lexicographical_compare(found, *kept))
          *kept = found;
      }
      rows += found.size() * abi::lanes;
    }
}

std::byte *Accumulator::element(size_t index) const {
  return data() + sizeof(abi::Range) + index * layout.sizeBytes;
}

void Accumulator::foldFrom(Accumulator &other) {
  if (abi::foldsBins(feature))
    foldBins(other);
  if (feature.kind == FeatureKind::Histogram)
    return;
  for (size_t index = 0; index < feature.elements.size(); ++index) {
    Summary &summary = feature.elements[index];
    Rows &rows = *reinterpret_cast<Rows *>(other.element(index));
    for (int64_t lane = 0; lane < abi::lanes; ++lane) {
      summary.nan += uint64_t(rows[abi::Nan][lane]);
      summary.moments.merge(
          {rows[abi::Count][lane], rows[abi::Sum][lane], rows[abi::Min][lane],
           rows[abi::Max][lane], rows[abi::Origin][lane],
           rows[abi::Deviations][lane], rows[abi::SquaredDeviations][lane]});
    }
    clear(rows);
  }
  if (feature.isVector)
    foldPairs(other);
  if (feature.labelLength > 0)
    foldExtremes(other);
  other.clearExtras();
}

void Accumulator::forEachRun(
    size_t index, const std::function<void(uint32_t, uint32_t)> &visit) const {
  if (feature.kind == FeatureKind::Histogram)
    visit(0, feature.bins + 3);
  if (feature.kind != FeatureKind::Quantiles)
    return;
  const std::byte *used = element(index) + layout.flagsOffset;
  for (uint32_t key = 0; key < sketchBins; key += abi::sketchGroupBins)
    if (*used++ != std::byte{0})
      visit(std::max(key, abi::sketchSpareKey + 1), key + abi::sketchGroupBins);
}

void Accumulator::flag(size_t index, uint32_t key) const {
  if (feature.kind == FeatureKind::Quantiles)
    element(index)[layout.flagsOffset + key / abi::sketchGroupBins] =
        std::byte{1};
}

double &Accumulator::totalOf(size_t index, uint32_t key) const {
  return reinterpret_cast<double *>(
      totals.data())[index * (layout.sizeBytes / layout.binBytes) + key];
}

void Accumulator::foldBins(const Accumulator &other) {
  for (size_t index = 0; index < feature.elements.size(); ++index)
    other.forEachRun(index, [&](uint32_t first, uint32_t end) {
      auto *bins =
          reinterpret_cast<double *>(other.element(index) + layout.binsOffset);
      for (uint32_t key = first; key < end; ++key)
        totalOf(index, key) += other.weightOfBin(index, key);
      std::fill(bins + first * abi::lanes, bins + end * abi::lanes, 0.0);
      flag(index, first);
    });
}

void Accumulator::addBins(const Accumulator &other) {
  for (size_t index = 0; !feature.weighted && index < feature.elements.size();
       ++index)
    other.forEachRun(index, [&](uint32_t first, uint32_t end) {
      auto *to =
          reinterpret_cast<int64_t *>(element(index) + layout.binsOffset);
      const auto *from =
          reinterpret_cast<int64_t *>(other.element(index) + layout.binsOffset);
      std::transform(from + first, from + end, to + first, to + first,
                     std::plus());
      flag(index, first);
    });
}

double Accumulator::weightOfBin(size_t index, uint32_t key) const {
  const std::byte *bin =
      element(index) + layout.binsOffset + key * layout.binBytes;
  if (!feature.weighted)
    return double(*reinterpret_cast<const int64_t *>(bin));
  const auto *byLane = reinterpret_cast<const double *>(bin);
  return std::accumulate(byLane, byLane + abi::lanes, 0.0);
}

Feature Accumulator::finish() {
  fold();
  const auto &range = *reinterpret_cast<const abi::Range *>(data());
  feature.lo = range.lo;
  feature.hi = range.hi;
  bool isFolded = abi::foldsBins(feature);
  for (size_t index = 0; index < feature.elements.size(); ++index)
    forEachRun(index, [&](uint32_t first, uint32_t end) {
      Summary &summary = feature.elements[index];
      for (uint32_t key = first; key < end; ++key) {
        double weight =
            isFolded ? totalOf(index, key) : weightOfBin(index, key);
        if (feature.kind == FeatureKind::Histogram && key == feature.bins + 2) {
          summary.nan = uint64_t(weight);
        } else if (weight != 0) {
          summary.keys.push_back(key);
          summary.weights.push_back(weight);
        }
      }
    });
  return std::move(feature);
}

} // namespace ds
