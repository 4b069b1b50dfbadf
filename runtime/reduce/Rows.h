// A row of a reduction's table: the running sums of one bin or box. It has
// some 64-bit words for each value. All zeros is a row that has seen nothing,
// so a table needs no start but to be cleared. compiler/lower/Scatter.cpp does
// to a row just what add() does.
#pragma once

#include "runtime/model/Origin.h"
#include "runtime/model/Reduction.h"

#include <bit>

namespace ds {

using Word = uint64_t;

/// What is kept of one value. Its words are in this order.
struct Sums {
  enum Bit : uint8_t {
    Weight = 1,
    Total = 2,
    /// An origin, and the sums of the deviations from it and of their squares.
    /// It needs Weight.
    Spread = 4,
    Least = 8,
    Most = 16,
    /// A NaN is otherwise skipped. This takes no word.
    TakesNan = 32
  };

  static Sums neededFor(std::span<const Stat> statistics);

  bool has(Bit bit) const { return bits & bit; }
  /// The place of that bit's first word.
  size_t at(Bit bit) const {
    unsigned before = bits & (bit - 1);
    return std::popcount(before) + (before & Spread ? 2 : 0);
  }
  size_t words() const { return at(TakesNan); }

  void add(Word *to, double value, double weight) const;
  void merge(Word *to, const Word *later) const;
  double valueOf(Stat stat, const Word *from) const;

  uint8_t bits = 0;
};

/// A row's values, one after another.
using RowLayout = std::vector<Sums>;

size_t wordsOf(const RowLayout &layout);
void mergeRow(const RowLayout &layout, Word *to, const Word *later);

/// Orders numbers as integers, with none at 0. `Least` holds its complement.
constexpr Word rankOf(double value) {
  auto bits = std::bit_cast<Word>(value);
  return bits ^ (Word(int64_t(bits) >> 63) | Word{1} << 63);
}

inline double realIn(Word word) { return std::bit_cast<double>(word); }
inline void addTo(Word &word, double term) {
  word = std::bit_cast<Word>(realIn(word) + term);
}

/// As recentre(), for the words of Sums::Spread.
void followMean(Word *spread, double weights, double value, double weight);

inline void Sums::add(Word *to, double value, double weight) const {
  if (value != value && !has(TakesNan))
    return;
  if (has(Spread) && outgrows(realIn(*to), realIn(*to) + weight))
    followMean(to + at(Spread), realIn(*to), value, weight);
  if (has(Weight))
    addTo(*to++, weight);
  if (has(Total))
    addTo(*to++, value * weight);
  if (has(Spread)) {
    // The complement of a number is never 0.
    to[0] = to[0] ? to[0] : ~std::bit_cast<Word>(value);
    double deviation = value - realIn(~to[0]);
    addTo(to[1], deviation * weight);
    addTo(to[2], deviation * weight * deviation);
    to += 3;
  }
  if (has(Least)) {
    *to = std::max(*to, ~rankOf(value));
    ++to;
  }
  if (has(Most))
    *to = std::max(*to, rankOf(value));
}

} // namespace ds
