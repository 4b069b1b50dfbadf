#include "bench/kernels/Limits.h"

#include <algorithm>
#include <cstring>
#include <immintrin.h>

namespace ds::bench {

Limits::Limits(size_t sizeBytes)
    : sizeBytes(sizeBytes), from(sizeBytes / lineBytes + 1), to(from.size()) {}

void Limits::copyWithLibrary() {
  std::memcpy(to.data(), from.data(), sizeBytes);
}

/// Four streams keep more requests in flight than one does.
void Limits::readAndStream(size_t readBytes, size_t writtenBytes) {
  constexpr size_t streams = 4, linesAhead = 16;
  size_t reads = readBytes / lineBytes / streams, owed = 0,
         writes = std::min(writtenBytes, sizeBytes) / lineBytes;
  Line *next = to.data();
  __m256i sum = _mm256_setzero_si256();
  for (size_t i = 0; i < reads; ++i) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const Line *line = &from[stream * reads + i];
      __builtin_prefetch(line + linesAhead);
      const auto *halves = reinterpret_cast<const __m256i *>(line);
      sum ^= halves[0] ^ halves[1];
    }
    for (owed += writes; owed >= reads; owed -= reads, ++next)
      for (size_t half = 0; half < 2; ++half)
        _mm256_stream_si256(reinterpret_cast<__m256i *>(next) + half, sum);
  }
  _mm256_stream_si256(reinterpret_cast<__m256i *>(next), sum);
  _mm_sfence();
}

} // namespace ds::bench
