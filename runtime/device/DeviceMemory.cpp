#include "runtime/device/DeviceMemory.h"

#include "runtime/model/Marshal.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

static uint64_t padded(uint64_t sizeBytes) {
  return alignUp(std::max<uint64_t>(sizeBytes, 1), 256);
}

DeviceMemory::Chunk *DeviceMemory::findRoom(uint64_t sizeBytes) {
  auto found = std::ranges::find_if(chunks, [&](const Chunk &each) {
    return each.sizeBytes - each.usedBytes >= padded(sizeBytes);
  });
  return found == chunks.end() ? nullptr : &*found;
}

Expected<std::byte *> DeviceMemory::take(uint64_t sizeBytes) {
  sizeBytes = padded(sizeBytes);
  if (Status grown = hasRoomFor(sizeBytes) ? Status() : grow(sizeBytes); !grown)
    return grown.error();
  Chunk &chunk = *findRoom(sizeBytes);
  taken.emplace_back(&chunk, chunk.usedBytes);
  return chunk.first +
         std::exchange(chunk.usedBytes, chunk.usedBytes + sizeBytes);
}

Status DeviceMemory::grow(uint64_t sizeBytes) {
  // Counts change a little from step to step.
  uint64_t grain = std::clamp<uint64_t>(budget.limitBytes / 32, 1, 2 << 20);
  sizeBytes = alignUp(sizeBytes, grain);
  shrinkTo(budget.limitBytes - std::min(sizeBytes, budget.limitBytes));
  Expected<std::byte *> first =
      (budget.usedBytes += sizeBytes) <= budget.limitBytes
          ? driver.allocate(sizeBytes)
          : Error{"it needs more of the GPU's memory than the " +
                  formatBytes(budget.limitBytes) + " of 'device_memory'"};
  if (!first) {
    budget.usedBytes -= sizeBytes;
    return first.error();
  }
  chunks.insert(std::ranges::find_if(chunks,
                                     [&](const Chunk &each) {
                                       return each.sizeBytes > sizeBytes;
                                     }),
                {*first, sizeBytes});
  return {};
}

void DeviceMemory::takeBack(size_t depth) {
  for (; taken.size() > depth; taken.pop_back())
    taken.back().first->usedBytes = taken.back().second;
}

void DeviceMemory::shrinkTo(uint64_t sizeBytes) {
  for (auto chunk = chunks.end();
       chunk != chunks.begin() && budget.usedBytes > sizeBytes;)
    if ((--chunk)->usedBytes == 0) {
      driver.free(chunk->first);
      budget.usedBytes -= chunk->sizeBytes;
      chunk = chunks.erase(chunk);
    }
}

void DeviceMemory::forget() {
  for (const Chunk &chunk : std::exchange(chunks, {}))
    budget.usedBytes -= chunk.sizeBytes;
}

} // namespace ds
