// The terms that threads have worked out for a kernel's tables, a chunk of
// records at a time. One thread adds them all, in order, so that the tables
// stay in its cache: to pass those from thread to thread is slower than one
// alone.
#pragma once

#include "runtime/jit/Buffer.h"
#include "runtime/jit/Invocation.h"

#include <atomic>

namespace ds {

class TermQueue {
public:
  /// It holds so many chunks, each of up to so many tiles.
  TermQueue(const Invocation &leader, abi::Function adder, uint64_t chunks,
            uint64_t tiles);

  bool hasMemory() const { return memory.data() != nullptr; }
  bool hasRoomFor(uint64_t chunk) const { return chunk < added + slots.size(); }
  /// The scratch area for the chunk's next tile.
  std::byte *addTile(uint64_t chunk);
  void submit(uint64_t chunk) { slotOf(chunk).submitted = chunk + 1; }

  /// Adds the chunks that are next and have been submitted. Returns the number
  /// that have been added so far.
  uint64_t addSubmitted();

private:
  struct alignas(columnAlignment) Slot {
    uint64_t tiles = 0;
    std::atomic<uint64_t> submitted = 0; ///< Its chunk's number, from 1.
  };

  Slot &slotOf(uint64_t chunk) { return slots[chunk % slots.size()]; }
  std::byte *scratchOf(uint64_t chunk, uint64_t tile) const;

  abi::Frame frame;
  const abi::Function adder;
  const uint64_t scratchBytes, tilesInChunk;
  std::vector<Slot> slots;
  Buffer memory;
  std::atomic<uint64_t> added = 0;
};

} // namespace ds
