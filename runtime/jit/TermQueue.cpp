#include "runtime/jit/TermQueue.h"

namespace ds {

TermQueue::TermQueue(const Invocation &leader, abi::Function adder,
                     uint64_t chunks, uint64_t tiles)
    : frame(leader.frame), adder(adder),
      scratchBytes(leader.code.image().scratchBytes), tilesInChunk(tiles),
      slots(chunks) {
  // Only what is used becomes resident, which is mostly far less.
  constexpr uint64_t mostBytes = 512 << 20;
  if (uint64_t sizeBytes = chunks * tiles * scratchBytes;
      sizeBytes <= mostBytes)
    memory = Buffer(sizeBytes);
}

std::byte *TermQueue::scratchOf(uint64_t chunk, uint64_t tile) const {
  return memory.data() +
         (chunk % slots.size() * tilesInChunk + tile) * scratchBytes;
}

std::byte *TermQueue::addTile(uint64_t chunk) {
  return scratchOf(chunk, slotOf(chunk).tiles++);
}

uint64_t TermQueue::addSubmitted() {
  for (; slotOf(added).submitted == added + 1; ++added) {
    uint64_t tiles = std::exchange(slotOf(added).tiles, 0);
    for (uint64_t tile = 0; tile < tiles; ++tile) {
      frame.scratch = scratchOf(added, tile);
      adder(&frame);
    }
  }
  return added;
}

} // namespace ds
