// The stand-in GPU's memory. The host crashes if it touches an address of it,
// unless that is managed.
#pragma once

#include "test/device/CudaApi.h"

#include <cstdint>
#include <map>
#include <memory>

namespace ds::test {

class GpuMemory {
public:
  struct Allocation {
    uint64_t first = 0, sizeBytes = 0, identity = 0;
    CUcontext owner = nullptr;
    bool isManaged = false, isFromPool = false;
    bool isPending = false; ///< Its stream has not come to it yet.
    int gpu = 0;
    std::shared_ptr<std::byte> addresses, bytes;
  };

  Allocation &allocate(uint64_t sizeBytes, CUcontext owner,
                       bool isManaged = false);
  /// False unless an allocation begins there.
  bool free(uint64_t first);
  /// What is from a pool stays, unless $DS_TEST_LOSE_POOLS is set.
  void freeAllOf(CUcontext owner);
  const Allocation *find(uint64_t address) const;
  Allocation &at(uint64_t first) { return allocations.at(first); }
  /// Null unless they are all in one allocation that the context may use.
  std::byte *translate(uint64_t address, uint64_t sizeBytes,
                       CUcontext user) const;

  uint64_t usedBytes = 0, peakBytes = 0;

private:
  std::map<uint64_t, Allocation> allocations;
  uint64_t made = 0;
};

} // namespace ds::test
