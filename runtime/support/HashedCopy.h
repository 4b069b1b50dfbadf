// XXH3's loop for long inputs, as its frozen specification gives it, because
// the library cannot do other work inside that loop. Tests hold the two equal.
// LineHash.cpp and Avx512.cpp each compile it for a `Line` of their own.
#pragma once

#include "runtime/support/LineHash.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace ds::simd {

inline constexpr size_t lineBytes = 64, linesPerRound = 16, secretBytes = 192;
inline constexpr uint32_t smallPrime = 0x9E3779B1;

/// XXH3's default.
const char *secret();

/// Each lane gains a product, and its neighbour's input. Inputs can be summed
/// first, and then swapped once for many lines.
template <class Line>
struct Sums {
  Line products, inputs{};

  void absorb(Line data, const char *key) {
    Line keyed = data ^ Line::at(key);
    products = products + keyed.timesLowHalves(keyed.shiftedRight(32));
    inputs = inputs + data;
  }

  Line lanes() const { return products + inputs.swappedPairs(); }
};

template <class Line>
Line scramble(Line lanes, const char *key) {
  Line prime = Line::filled(smallPrime);
  lanes = lanes ^ lanes.shiftedRight(47) ^ Line::at(key);
  return lanes.timesLowHalves(prime) +
         lanes.shiftedRight(32).timesLowHalves(prime).shiftedLeft(32);
}

enum class Stores { Cached, Streamed, StreamedInQuarters };

template <Stores How, class Line>
void store(Line line, char *to, [[maybe_unused]] const char *from) {
  if constexpr (How == Stores::Cached)
    line.storeTo(to);
#ifdef __x86_64__
  else if constexpr (How == Stores::Streamed)
    line.streamTo(to);
  else
    for (size_t i = 0; i < lineBytes / sizeof(__m128i); ++i)
      _mm_stream_si128(
          reinterpret_cast<__m128i *>(to) + i,
          _mm_loadu_si128(reinterpret_cast<const __m128i_u *>(from) + i));
#endif
}

template <class Line, Stores How>
void copyLines(LineHash &hash, char *to, const char *from, size_t lines,
               const char *upcoming) {
  const char *keys = secret();
  Line lanes = Line::at(hash.lanes);
  size_t done = hash.lines, at = 0;
  auto copyWithinRound = [&](size_t count) {
    Sums<Line> sums{lanes};
    const char *key = keys + done % linesPerRound * sizeof(uint64_t);
#pragma GCC unroll 2
    for (size_t end = at + count * lineBytes; at < end;
         at += lineBytes, key += sizeof(uint64_t)) {
      Line line = Line::at(from + at);
      __builtin_prefetch(upcoming + at);
      store<How>(line, to + at, from + at);
      sums.absorb(line, key);
    }
    lanes = sums.lanes();
    done += count;
    if (done % linesPerRound == 0)
      lanes = scramble(lanes, keys + secretBytes - lineBytes);
  };
  for (size_t left = lines - 1; left > 0;) {
    size_t room = linesPerRound - done % linesPerRound;
    size_t count = room < left ? room : left;
    copyWithinRound(count);
    left -= count;
  }
  lanes.storeTo(hash.lanesBeforeLastLine);
  copyWithinRound(1);
  lanes.storeTo(hash.lanes);
  hash.lines = done;
}

/// As copyAndHash(), for at least one line.
template <class Line>
void copyAndHashBy(LineHash &hash, void *to, const void *from, size_t lines,
                   const void *upcoming, [[maybe_unused]] bool streams) {
  auto *copy = copyLines<Line, Stores::Cached>;
  // Neon has no store that is sure to bypass the cache.
#ifdef __x86_64__
  if (streams)
    copy = reinterpret_cast<uintptr_t>(to) % Line::alignment == 0
               ? copyLines<Line, Stores::Streamed>
               : copyLines<Line, Stores::StreamedInQuarters>;
#endif
  copy(hash, static_cast<char *>(to), static_cast<const char *>(from), lines,
       static_cast<const char *>(upcoming));
}

void copyAndHashByAvx512(LineHash &hash, void *to, const void *from,
                         size_t lines, const void *upcoming, bool streams);

} // namespace ds::simd
