// What a row of a reduction's table keeps of one value, in 64-bit words. All
// zeros have seen nothing. compiler/lower/Scatter.cpp does to them just what
// add() does. A GPU runs this too, with no C++ library.
#pragma once

#include "runtime/model/Origin.h"

#include <stddef.h> // NOLINT(modernize-deprecated-headers)

namespace ds {

using Word = uint64_t;
enum class Stat : uint8_t;

/// Its words are in the order of the bits.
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

  bool has(Bit bit) const { return bits & bit; }
  /// The place of that bit's first word.
  size_t at(Bit bit) const {
    unsigned before = bits & (bit - 1);
    return __builtin_popcount(before) + (before & Spread ? 2 : 0);
  }
  size_t words() const { return at(TakesNan); }

  void add(Word *to, double value, double weight) const;
  void merge(Word *to, const Word *later) const;
  double valueOf(Stat stat, const Word *from) const;

  uint8_t bits = 0;
};

/// Orders numbers as integers, with none at 0. `Least` holds its complement.
constexpr Word rankOf(double value) {
  Word bits = bitsOf(value);
  return bits ^ (Word(int64_t(bits) >> 63) | Word{1} << 63);
}

constexpr double valueRanked(Word rank) {
  return realIn(rank >> 63 ? rank ^ Word{1} << 63 : ~rank);
}

inline void addTo(Word &word, double term) {
  word = bitsOf(realIn(word) + term);
}
inline void raiseTo(Word &word, Word rank) { word = word < rank ? rank : word; }

/// As recentre(), for the words of Sums::Spread.
inline void followMean(Word *spread, double weights, double value,
                       double weight) {
  double origin = realIn(~spread[0]), before = realIn(spread[1]),
         after = before;
  double shift = recentre(origin, after, weights, value, weight);
  spread[0] = ~bitsOf(origin);
  spread[1] = bitsOf(after);
  addTo(spread[2], -movedProducts(shift, before, shift, after));
}

inline void Sums::add(Word *to, double value, double weight) const {
  if (value != value && !has(TakesNan))
    return;
  if (has(Spread) && outgrows(realIn(*to), realIn(*to) + weight)) [[unlikely]]
    followMean(to + at(Spread), realIn(*to), value, weight);
  if (has(Weight))
    addTo(*to++, weight);
  if (has(Total))
    addTo(*to++, value * weight);
  if (has(Spread)) {
    // The complement of a number is never 0.
    to[0] = to[0] ? to[0] : ~bitsOf(value);
    double deviation = value - realIn(~to[0]);
    addTo(to[1], deviation * weight);
    addTo(to[2], deviation * weight * deviation);
    to += 3;
  }
  if (has(Least))
    raiseTo(*to++, ~rankOf(value));
  if (has(Most))
    raiseTo(*to, rankOf(value));
}

} // namespace ds
