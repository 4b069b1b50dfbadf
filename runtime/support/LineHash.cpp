#include "runtime/support/LineHash.h"

#include "runtime/support/HashedCopy.h"

#ifdef __x86_64__
#include "runtime/support/Avx2Line.h"
#else
#include "runtime/support/NeonLine.h"
#endif

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ds::simd {
namespace {

constexpr size_t longestShortInput = 240;
constexpr uint64_t prime1 = 0x9E3779B185EBCA87;

#ifdef __x86_64__
using Line = Avx2Line;
#else
using Line = NeonLine;
#endif

} // namespace

const char *secret() {
  static const struct Secret {
    Secret() { XXH3_generateSecret_fromSeed(bytes, 0); }
    alignas(lineBytes) char bytes[secretBytes];
  } standard;
  return standard.bytes;
}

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
  if (lines == 0)
    return;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f"))
    return copyAndHashByAvx512(hash, to, from, lines, upcoming, streams);
#endif
  copyAndHashBy<Line>(hash, to, from, lines, upcoming, streams);
}

uint64_t finishLineHash(const LineHash &hash, const void *all,
                        size_t sizeBytes) {
  if (sizeBytes <= longestShortInput)
    return checksum(all, sizeBytes);
  // The last 64 bytes have a key of their own, even if they are a whole line.
  uint64_t lanes[8], keys[8];
  Sums<Line> sums{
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

} // namespace ds::simd
