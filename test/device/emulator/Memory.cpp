#include "test/device/emulator/Memory.h"

#include "test/device/emulator/StandIn.h"

#include <cstdlib>
#include <cstring>
#include <sys/mman.h>

namespace ds::test {

static std::shared_ptr<std::byte> mapPages(uint64_t sizeBytes, int protection) {
  void *pages = mmap(nullptr, sizeBytes, protection,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED)
    throw std::bad_alloc();
  return {static_cast<std::byte *>(pages),
          [=](std::byte *) { munmap(pages, sizeBytes); }};
}

GpuMemory::Allocation &GpuMemory::allocate(uint64_t sizeBytes, CUcontext owner,
                                           bool isManaged) {
  Allocation own{0, sizeBytes, ++made, owner, isManaged};
  own.gpu = owner->gpu;
  own.bytes = mapPages(sizeBytes, PROT_READ | PROT_WRITE);
  // One more byte, so that no allocation begins where another ends.
  own.addresses = isManaged ? own.bytes : mapPages(sizeBytes + 1, PROT_NONE);
  own.first = reinterpret_cast<uint64_t>(own.addresses.get());
  std::memset(own.bytes.get(), 0xCD, sizeBytes);
  peakBytes = std::max(peakBytes, usedBytes += sizeBytes);
  return allocations[own.first] = own;
}

bool GpuMemory::free(uint64_t first) {
  auto own = allocations.extract(first);
  usedBytes -= own ? own.mapped().sizeBytes : 0;
  return bool(own);
}

void GpuMemory::freeAllOf(CUcontext owner) {
  for (const auto &[first, allocation] : std::map(allocations))
    if (allocation.owner == owner &&
        (!allocation.isFromPool || std::getenv("DS_TEST_LOSE_POOLS")))
      free(first);
}

const GpuMemory::Allocation *GpuMemory::find(uint64_t address) const {
  auto next = allocations.upper_bound(address);
  if (next == allocations.begin())
    return nullptr;
  const Allocation &found = std::prev(next)->second;
  return address - found.first < found.sizeBytes ? &found : nullptr;
}

std::byte *GpuMemory::translate(uint64_t address, uint64_t sizeBytes,
                                CUcontext user) const {
  const Allocation *found = find(address);
  if (!found || found->isPending ||
      sizeBytes > found->first + found->sizeBytes - address ||
      (found->owner != user && !found->isManaged &&
       !(found->isFromPool && found->gpu == user->gpu)))
    return nullptr;
  return found->bytes.get() + (address - found->first);
}

} // namespace ds::test
