// XXH3 in AVX2 or Neon, for callers that have asked available(). LineHash.cpp
// includes no C++ library header: the linker could pick its AVX2 copy of an
// inline function for the whole program.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace ds::simd {

#ifdef __x86_64__
static inline bool available() { return __builtin_cpu_supports("avx2"); }
/// Comes between streamed stores and the store that tells another thread of
/// them.
static inline void fenceStreams() { __builtin_ia32_sfence(); }
#else
static inline bool available() { return true; }
static inline void fenceStreams() {}
#endif

uint64_t checksum(const void *bytes, size_t sizeBytes);
void addToChecksum(void *state, const void *bytes, size_t sizeBytes);

/// XXH3 of a long input, part of the way through.
struct alignas(32) LineHash {
  uint64_t lanes[8];
  uint64_t lanesBeforeLastLine[8];
  uint64_t lines;
};

void startLineHash(LineHash &hash);

/// Copies whole cache lines to an aligned place, hashes them, and prefetches as
/// many from `upcoming`. In one loop the three overlap; one after another they
/// take nearly twice as long. With `streams`, the copy bypasses the cache
/// on x86-64. It uses AVX-512 where there is that.
void copyAndHash(LineHash &hash, void *to, const void *from, size_t lines,
                 const void *upcoming, bool streams);

/// The checksum of `all`, of which every whole line has been hashed.
uint64_t finishLineHash(const LineHash &hash, const void *all,
                        size_t sizeBytes);

} // namespace ds::simd
