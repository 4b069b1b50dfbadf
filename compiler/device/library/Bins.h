// The rows of a `ds.scatter`. Each word of a row is made from a slot.
#pragma once

#include "compiler/device/library/ExactSum.h"

namespace ds::abi::device {

class BinRow {
public:
  BinRow(const Sweep &sweep, int64_t sink, int64_t row)
      : sweep(sweep), bins(sweep.bins[sink]), row(row) {}

  uint64_t &rank(int64_t word) const { return slot(word)[Rank]; }
  ExactSum sum(int64_t word) const {
    return {sweep, slot(word), bins.firstColumn + word};
  }

private:
  uint64_t *slot(int64_t word) const {
    return bins.slots +
           (row * bins.rowWords + word) * (FirstLimb + sweep.limbs);
  }

  const Sweep &sweep;
  const Bins &bins;
  int64_t row;
};

/// Negative if there is no room.
DS_ROUTINE(int64_t, findRow, (const Sweep *sweep, int64_t sink, uint64_t key)) {
  constexpr int longestProbe = 128;
  const Bins &bins = sweep->bins[sink];
  if (!bins.isHashed || key == noKey) {
    int64_t row = bins.isHashed                   ? bins.capacity
                  : key < uint64_t(bins.capacity) ? key
                                                  : 0;
    claim(&bins.keys[row], 1);
    return row;
  }
  uint64_t hash = (key ^ key >> 32) * 0x9E3779B97F4A7C15;
  uint64_t row = hash >> (__builtin_clzll(bins.capacity) + 1);
  for (int i = 0; i < longestProbe; ++i, row = (row + 1) & (bins.capacity - 1))
    if (claim(&bins.keys[row], key ^ noKey))
      return row;
  claim(reinterpret_cast<uint64_t *>(&sweep->reports[sink].lacksRows), 1);
  return -1;
}

/// As Sums::add, from `word` on. An origin is only prepared.
DS_ROUTINE(void, addValue,
           (const Sweep *sweep, int64_t sink, int64_t row, int64_t word,
            int64_t bits, double value, double weight)) {
  Sums sums{uint8_t(bits)};
  BinRow to(*sweep, sink, row);
  if (value != value && !sums.has(Sums::TakesNan))
    return;
  if (sums.has(Sums::Weight))
    to.sum(word).add(weight);
  if (sums.has(Sums::Total))
    to.sum(word + sums.at(Sums::Total)).add(value * weight);
  if (sums.has(Sums::Spread)) {
    to.sum(word + sums.at(Sums::Spread)).add(value * weight);
    raiseAtomically(&to.rank(word + sums.at(Sums::Spread)), rankOf(value));
  }
  if (sums.has(Sums::Least))
    raiseAtomically(&to.rank(word + sums.at(Sums::Least)), ~rankOf(value));
  if (sums.has(Sums::Most))
    raiseAtomically(&to.rank(word + sums.at(Sums::Most)), rankOf(value));
}

inline bool isUsed(const Bins &bins, int64_t row) {
  return row < bins.capacity + bins.isHashed && bins.keys[row] != 0;
}

/// Each is the mean or, if there is none, the greatest value.
DS_KERNEL chooseOrigins(const Sweep *sweep, int64_t sink) {
  const Bins &bins = sweep->bins[sink];
  if (!isUsed(bins, threadInGrid()))
    return;
  BinRow row(*sweep, sink, threadInGrid());
  for (int64_t word = 0; word < bins.rowWords; ++word)
    if (int8_t role = bins.roles[word]; role > 0 && row.rank(word) != 0) {
      double mean = row.sum(word).value() / row.sum(word - role).value();
      row.rank(word) = ~bitsOf(
          __builtin_isfinite(mean) ? mean : valueRanked(row.rank(word)));
    }
}

/// `word` is the origin's.
DS_ROUTINE(void, addDeviation,
           (const Sweep *sweep, int64_t sink, int64_t row, int64_t word,
            double value, double weight)) {
  BinRow to(*sweep, sink, row);
  if (value != value)
    return;
  double deviation = value - realIn(~to.rank(word));
  to.sum(word + 1).add(deviation * weight);
  to.sum(word + 2).add(deviation * weight * deviation);
}

DS_KERNEL collectRows(const Sweep *sweep, int64_t sink) {
  const Bins &bins = sweep->bins[sink];
  int64_t number = threadInGrid();
  if (!isUsed(bins, number))
    return;
  BinRow row(*sweep, sink, number);
  uint64_t *to =
      bins.results + (1 + bins.rowWords) *
                         addAtomically(&sweep->reports[sink].rows, int64_t{1});
  *to++ = !bins.isHashed            ? number
          : number == bins.capacity ? noKey
                                    : bins.keys[number] ^ noKey;
  for (int64_t word = 0; word < bins.rowWords; ++word)
    to[word] = bins.roles[word] == Summed ? bitsOf(row.sum(word).value())
                                          : row.rank(word);
}

} // namespace ds::abi::device
