#include "runtime/support/Avx2.h"

#include <immintrin.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ds::avx2 {
namespace {

// XXH3's loop for long inputs is written out here, as its frozen specification
// gives it, because the library cannot do other work inside that loop. Tests
// hold the two equal.
constexpr size_t lineBytes = 64;
constexpr size_t linesPerRound = 16;
constexpr size_t secretBytes = 192;
constexpr size_t longestShortInput = 240;
constexpr uint32_t smallPrime = 0x9E3779B1;
constexpr uint64_t prime1 = 0x9E3779B185EBCA87;

const char *secret() {
  static const struct Secret {
    Secret() { XXH3_generateSecret_fromSeed(bytes, 0); }
    alignas(lineBytes) char bytes[secretBytes];
  } standard;
  return standard.bytes;
}

struct Line {
  __m256i low, high;

  static Line at(const void *bytes) {
    const auto *halves = static_cast<const __m256i_u *>(bytes);
    return {_mm256_loadu_si256(halves), _mm256_loadu_si256(halves + 1)};
  }
  void storeTo(void *bytes) const {
    _mm256_storeu_si256(static_cast<__m256i_u *>(bytes), low);
    _mm256_storeu_si256(static_cast<__m256i_u *>(bytes) + 1, high);
  }
};

Line operator+(Line a, Line b) {
  return {_mm256_add_epi64(a.low, b.low), _mm256_add_epi64(a.high, b.high)};
}

/// Each lane gains a product, and its neighbour's input. Inputs can be summed
/// first, and then swapped once for many lines.
struct Sums {
  Line products, inputs{};

  void absorb(Line data, const char *key) {
    auto product = [](__m256i input, __m256i secretPart) {
      __m256i keyed = _mm256_xor_si256(input, secretPart);
      return _mm256_mul_epu32(keyed, _mm256_srli_epi64(keyed, 32));
    };
    Line keys = Line::at(key);
    products = products +
               Line{product(data.low, keys.low), product(data.high, keys.high)};
    inputs = inputs + data;
  }

  Line lanes() const {
    constexpr int swapped = _MM_SHUFFLE(1, 0, 3, 2);
    return products + Line{_mm256_shuffle_epi32(inputs.low, swapped),
                           _mm256_shuffle_epi32(inputs.high, swapped)};
  }
};

Line scramble(Line lanes, const char *key) {
  auto half = [](__m256i sum, __m256i secretPart) {
    __m256i prime = _mm256_set1_epi64x(smallPrime);
    sum = _mm256_xor_si256(_mm256_xor_si256(sum, _mm256_srli_epi64(sum, 47)),
                           secretPart);
    __m256i upper = _mm256_mul_epu32(_mm256_srli_epi64(sum, 32), prime);
    return _mm256_add_epi64(_mm256_mul_epu32(sum, prime),
                            _mm256_slli_epi64(upper, 32));
  };
  Line keys = Line::at(key);
  return {half(lanes.low, keys.low), half(lanes.high, keys.high)};
}

enum class Stores { Cached, Streamed, StreamedInQuarters };

template <Stores How>
void copyLines(LineHash &hash, char *to, const char *from, size_t lines,
               const char *upcoming) {
  const char *keys = secret();
  Line lanes = Line::at(hash.lanes);
  size_t done = hash.lines, at = 0;
  auto copyWithinRound = [&](size_t count) {
    Sums sums{lanes};
    const char *key = keys + done % linesPerRound * sizeof(uint64_t);
#pragma GCC unroll 2
    for (size_t end = at + count * lineBytes; at < end;
         at += lineBytes, key += sizeof(uint64_t)) {
      Line line = Line::at(from + at);
      __builtin_prefetch(upcoming + at);
      if (How == Stores::Streamed) {
        _mm256_stream_si256(reinterpret_cast<__m256i *>(to + at), line.low);
        _mm256_stream_si256(reinterpret_cast<__m256i *>(to + at) + 1,
                            line.high);
      } else if (How == Stores::StreamedInQuarters) {
        for (size_t i = 0; i < lineBytes / sizeof(__m128i); ++i)
          _mm_stream_si128(
              reinterpret_cast<__m128i *>(to + at) + i,
              _mm_loadu_si128(reinterpret_cast<const __m128i_u *>(from + at) +
                              i));
      } else {
        line.storeTo(to + at);
      }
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

} // namespace

uint64_t checksum(const void *bytes, size_t sizeBytes) {
  return XXH3_64bits(bytes, sizeBytes);
}

void addToChecksum(void *state, const void *bytes, size_t sizeBytes) {
  XXH3_64bits_update(static_cast<XXH3_state_t *>(state), bytes, sizeBytes);
}

void startLineHash(LineHash &hash) {
  hash = {{0xC2B2AE3D, prime1, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9,
           0x85EBCA77C2B2AE63, 0x85EBCA77, 0x27D4EB2F165667C5, smallPrime}};
}

void copyAndHash(LineHash &hash, void *to, const void *from, size_t lines,
                 const void *upcoming, bool streams) {
  if (lines > 0)
    (!streams ? copyLines<Stores::Cached>
     : reinterpret_cast<uintptr_t>(to) % sizeof(__m256i) == 0
         ? copyLines<Stores::Streamed>
         : copyLines<Stores::StreamedInQuarters>)(hash, static_cast<char *>(to),
                                                  static_cast<const char *>(
                                                      from),
                                                  lines,
                                                  static_cast<const char *>(
                                                      upcoming));
}

uint64_t finishLineHash(const LineHash &hash, const void *all,
                        size_t sizeBytes) {
  if (sizeBytes <= longestShortInput)
    return checksum(all, sizeBytes);
  // The last 64 bytes have a key of their own, even if they are a whole line.
  uint64_t lanes[8], keys[8];
  Sums sums{
      Line::at(sizeBytes % lineBytes ? hash.lanes : hash.lanesBeforeLastLine)};
  sums.absorb(Line::at(static_cast<const char *>(all) + sizeBytes - lineBytes),
              secret() + secretBytes - lineBytes - 7);
  sums.lanes().storeTo(lanes);
  Line::at(secret() + 11).storeTo(keys);
  uint64_t result = sizeBytes * prime1;
  for (int i = 0; i < 8; i += 2) {
    __uint128_t product =
        __uint128_t(lanes[i] ^ keys[i]) * (lanes[i + 1] ^ keys[i + 1]);
    result += uint64_t(product) ^ uint64_t(product >> 64);
  }
  result = (result ^ (result >> 37)) * 0x165667919E3779F9;
  return result ^ (result >> 32);
}

} // namespace ds::avx2
