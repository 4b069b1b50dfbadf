// A GPU's threads and atomic operations, in terms that are no maker's own.
#pragma once

#include "abi/DeviceAbi.h"

#include <gpuintrin.h>

/// Launched by the driver, by this name.
#define DS_KERNEL extern "C" __gpu_kernel void
/// Called by generated code, which adds abi::importPrefix to the name.
#define DS_ROUTINE(result, name, parameters)                                   \
  result name parameters asm("ds." #name);                                     \
  result name parameters
#define DS_SHARED [[clang::loader_uninitialized]] inline __gpu_local

namespace ds::abi::device {

inline int64_t threadInBlock() { return __gpu_thread_id_x(); }
inline int64_t threadInGrid() {
  return __gpu_block_id_x() * blockThreads + threadInBlock();
}

template <class Pointer, class T>
T addAtomically(Pointer to, T term) {
  return __scoped_atomic_fetch_add(to, term, __ATOMIC_RELAXED,
                                   __MEMORY_SCOPE_DEVICE);
}

template <class Pointer, class T>
void setBitsAtomically(Pointer to, T bits) {
  __scoped_atomic_fetch_or(to, bits, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

/// A stale reading only costs a needless operation.
template <class Pointer, class T>
void raiseAtomically(Pointer to, T value) {
  if (*to < value)
    __scoped_atomic_fetch_max(to, value, __ATOMIC_RELAXED,
                              __MEMORY_SCOPE_DEVICE);
}

/// Sets a word that is 0. Returns whether it is `tag`, now or from before.
template <class Pointer>
bool claim(Pointer word, uint64_t tag) {
  uint64_t found = *word;
  if (found == 0)
    __scoped_atomic_compare_exchange_n(word, &found, tag, false,
                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                       __MEMORY_SCOPE_DEVICE);
  return found == 0 || found == tag;
}

/// By a power of two, in halves, since the whole may be no double.
inline double scaled(double x, int exponent) {
  auto power = [](int half) { return realIn(uint64_t(half + 1023) << 52); };
  return x * power(exponent / 2) * power(exponent - exponent / 2);
}

inline uint32_t magnitudeOf(double value) {
  return bitsOf(value) >> 32 & INT32_MAX;
}

} // namespace ds::abi::device
