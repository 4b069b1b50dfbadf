// Adds integers to memory that all blocks share. The first addresses that a
// block meets, and so mostly the busiest, are summed in its own memory first.
#pragma once

#include "compiler/device/library/Threads.h"

namespace ds::abi::device {

inline constexpr int cacheBits = 9;

DS_SHARED uint64_t cachedAddresses[1 << cacheBits];
/// In halves, since shared memory has no fast 64-bit atomic addition.
DS_SHARED uint32_t cachedLows[1 << cacheBits], cachedHighs[1 << cacheBits];
DS_SHARED uint32_t leastComplements[notedColumns], greatests[notedColumns];

DS_ROUTINE(void, openCounts, ()) {
  for (int64_t i = threadInBlock(); i < 1 << cacheBits; i += blockThreads)
    cachedAddresses[i] = cachedLows[i] = cachedHighs[i] = 0;
  if (int64_t i = threadInBlock(); i < notedColumns)
    leastComplements[i] = greatests[i] = 0;
}

DS_ROUTINE(void, count, (uint64_t *to, uint64_t term)) {
  auto address = reinterpret_cast<uint64_t>(to);
  uint32_t i = uint32_t(address / 8) * 0x9E3779B1 >> (32 - cacheBits);
  if (!claim(&cachedAddresses[i], address)) {
    addAtomically(to, term);
    return;
  }
  uint32_t low = term, high = term >> 32;
  high += addAtomically(&cachedLows[i], low) + low < low;
  if (high != 0)
    addAtomically(&cachedHighs[i], high);
}

inline void noteMagnitude(int64_t column, uint32_t magnitude) {
  raiseAtomically(&leastComplements[column % notedColumns], ~magnitude);
  raiseAtomically(&greatests[column % notedColumns], magnitude);
}

DS_ROUTINE(void, closeCounts, (const Sweep *sweep)) {
  for (int64_t i = threadInBlock(); i < 1 << cacheBits; i += blockThreads)
    if (uint64_t address = cachedAddresses[i])
      addAtomically(reinterpret_cast<uint64_t *>(address),
                    uint64_t(cachedHighs[i]) << 32 | cachedLows[i]);
  if (int64_t i = threadInBlock(); i < notedColumns) {
    raiseAtomically(&sweep->magnitudes[i].leastComplement,
                    +leastComplements[i]);
    raiseAtomically(&sweep->magnitudes[i].greatest, +greatests[i]);
  }
}

} // namespace ds::abi::device
