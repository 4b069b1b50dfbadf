#include "runtime/format/Avx2.h"

#include <immintrin.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ds::avx2 {

uint64_t checksum(const void *bytes, size_t sizeBytes) {
  return XXH3_64bits(bytes, sizeBytes);
}

void addToChecksum(void *state, const void *bytes, size_t sizeBytes) {
  XXH3_64bits_update(static_cast<XXH3_state_t *>(state), bytes, sizeBytes);
}

void streamLines(void *to, const void *from, size_t sizeBytes) {
  auto *target = static_cast<__m256i *>(to);
  const auto *source = static_cast<const __m256i_u *>(from);
  for (size_t i = 0; i < sizeBytes / sizeof(__m256i); ++i)
    _mm256_stream_si256(target + i, _mm256_loadu_si256(source + i));
}

} // namespace ds::avx2
