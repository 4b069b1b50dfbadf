#include "runtime/reduce/Rows.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

/// Measures all deviations from their common mean.
void mergeSpread(Word *to, double weight, const Word *later,
                 double laterWeight) {
  if (later[0] == 0)
    return;
  if (to[0] == 0) {
    std::copy_n(later, 3, to);
    return;
  }
  followMean(to, weight, realIn(~later[0]) + realIn(later[1]) / laterWeight,
             laterWeight);
  double shift = realIn(~later[0]) - realIn(~to[0]);
  double deviations = realIn(later[1]);
  addTo(to[1], deviations + laterWeight * shift);
  addTo(to[2],
        realIn(later[2]) + shift * (2 * deviations + laterWeight * shift));
}

} // namespace

Sums sumsFor(std::span<const Stat> statistics) {
  using enum Sums::Bit;
  // In the order of Stat.
  constexpr std::array<uint8_t, statNames.size()> needs = {
      Weight | Total, Total, Least, Most, Weight | Spread};
  Sums sums;
  for (Stat stat : statistics)
    sums.bits |= needs[size_t(stat)];
  return sums;
}

void Sums::merge(Word *to, const Word *later) const {
  if (has(Spread))
    mergeSpread(to + at(Spread), realIn(to[0]), later + at(Spread),
                realIn(later[0]));
  for (Bit bit : {Weight, Total})
    if (has(bit))
      addTo(to[at(bit)], realIn(later[at(bit)]));
  for (Bit bit : {Least, Most})
    if (has(bit))
      to[at(bit)] = std::max(to[at(bit)], later[at(bit)]);
}

double Sums::valueOf(Stat stat, const Word *from) const {
  switch (stat) {
  case Stat::Sum:
    return realIn(from[at(Total)]);
  case Stat::Min:
    return from[at(Least)] ? valueRanked(~from[at(Least)]) : NAN;
  case Stat::Max:
    return from[at(Most)] ? valueRanked(from[at(Most)]) : NAN;
  default:
    break;
  }
  double weight = realIn(from[0]);
  if (weight == 0)
    return NAN;
  if (stat == Stat::Mean)
    return realIn(from[at(Total)]) / weight;
  double offset = realIn(from[at(Spread) + 1]) / weight;
  return std::max(realIn(from[at(Spread) + 2]) / weight - offset * offset, 0.0);
}

size_t wordsOf(const RowLayout &layout) {
  size_t words = 0;
  for (Sums sums : layout)
    words += sums.words();
  return words;
}

void mergeRow(const RowLayout &layout, Word *to, const Word *later) {
  for (Sums sums : layout) {
    sums.merge(to, later);
    to += sums.words();
    later += sums.words();
  }
}

} // namespace ds
