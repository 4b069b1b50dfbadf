// Routines built with -mavx2, for callers that have asked available(). Their
// file includes no C++ library header: the linker could pick its AVX2 copy of
// an inline function for the whole program.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __x86_64__
namespace ds::avx2 {

static inline bool available() { return __builtin_cpu_supports("avx2"); }

uint64_t checksum(const void *bytes, size_t sizeBytes);
void addToChecksum(void *state, const void *bytes, size_t sizeBytes);

/// Copies whole cache lines to an aligned place, without caching them there.
void streamLines(void *to, const void *from, size_t sizeBytes);

} // namespace ds::avx2
#endif
