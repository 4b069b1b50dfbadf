// The tap's buffer. Writing to fresh pages costs several times a copy, so a
// block's memory is kept for the next block of the same kind.
#pragma once

#include "runtime/net/SharedMemory.h"

namespace ds {

/// One call faults pages in for about half of what the faults cost one by one.
void prefault(std::byte *column, uint64_t sizeBytes);

/// About what a rank holds for a block on offer besides its columns:
/// attributes, patches, features and the like.
uint64_t descriptionBytes(const Block &block);

class BufferPool {
public:
  /// One block's memory: a slot for each column.
  struct Lease {
    uint64_t id = 0; ///< Increasing.
    SharedArena::Range slab;
    std::vector<std::byte *> columns;
    /// No page of it is resident yet.
    bool fresh = false;
  };

  /// What a block needs. A filter's columns have room for every record, but
  /// only what is written becomes resident, and only that counts once settled.
  struct Need {
    std::string stream;
    /// Keeps a filter's sparse output off the full slab of a raw block.
    bool raw = false;
    std::vector<uint64_t> columnBytes;
    /// What the same block has been lent, which no waiting will free.
    uint64_t lentBytes = 0;
    uint64_t descriptionBytes = 0;
    /// All that the rank may now hold of windows, outside the pool.
    std::optional<uint64_t> heldBytes;
    /// The window's last output will need its larger slab again, so this one
    /// neither takes that nor makes it go stale.
    bool isInWindow = false;
    /// If not empty, it counts in place of `columnBytes`. Columns may lend each
    /// other what they do not use.
    std::vector<uint64_t> reservedBytes;

    const std::vector<uint64_t> &charges() const {
      return reservedBytes.empty() ? columnBytes : reservedBytes;
    }
  };

  BufferPool(SharedArena arena, uint64_t limitBytes)
      : arena(std::move(arena)), limitBytes(limitBytes) {}

  /// Called for each slab that leaves the pool, before its pages go.
  std::function<void(ByteSpan)> onRemoval = [](ByteSpan) {};

  int descriptor() const { return arena.descriptor(); }
  /// Whether acquire() could succeed if no block were held.
  bool couldEverHold(const Need &need) const;
  /// Absent if the buffer is too full.
  std::optional<Lease> acquire(const Need &need);
  /// Says how much of each column was written, and what the description has
  /// grown to.
  void settle(uint64_t id, std::span<const uint64_t> writtenBytes,
              uint64_t descriptionBytes = 0);
  /// The lease `id` now ends when `other`, which has been settled, does.
  void tie(uint64_t id, uint64_t other);
  void release(uint64_t id);
  /// Slabs that no longer suit their stream, or that one large block has left
  /// far larger than it needs. Discarding them is slow, so it is left to the
  /// caller.
  std::vector<SharedArena::Range> takeStale();
  uint64_t residentBytes() const;

private:
  struct Slot {
    uint64_t offset = 0, capacityBytes = 0;
    uint64_t residentBytes = 0;
    uint64_t reservedBytes = 0; ///< Until the lease is settled.
  };
  struct Slab {
    std::string stream;
    bool raw = false, isInWindow = false;
    SharedArena::Range range;
    std::vector<Slot> slots;
    uint64_t leaseId = 0;          ///< 0 if idle.
    uint64_t descriptionBytes = 0; ///< Of the block that has it.
    int timesPassedOver = 0;
    int timesMostlyUnused = 0; ///< In a row.

    bool suits(const Need &need) const;
    uint64_t chargeBytes() const;
  };
  using Slabs = std::list<Slab>;

  Slabs::iterator findIdle(const Need &need);
  Slabs::iterator addSlab(const Need &need);
  bool makeRoom();

  SharedArena arena;
  uint64_t limitBytes;
  uint64_t heldBytes = 0; ///< As in the last Need that said.
  Slabs slabs;            ///< The most recently released first.
  uint64_t lastLeaseId = 0;
};

} // namespace ds
