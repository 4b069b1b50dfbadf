// The records that a service tracks, as rows in the order of their selection.
#pragma once

#include "runtime/support/Wire.h"

namespace ds {

class TrackedRecords {
public:
  static constexpr uint64_t maxRows = uint64_t{1} << 31;

  size_t size() const { return count; }
  size_t rowBytes() const { return width; }
  uint64_t sizeBytes() const {
    return rows.capacity() + slots.size() * sizeof(uint32_t) +
           filter.size() * sizeof(uint64_t);
  }
  const std::byte *row(size_t i) const { return &rows[i * width]; }

  /// Takes rows as Arrivals has them. Of two with one id, the first stays.
  Status add(ByteSpan added, size_t rowBytes);

  struct Found {
    uint32_t place = 0; ///< Among the ids that were sought.
    uint32_t row = 0;
  };
  /// Looks in the first `bound` rows, which are the set as it once was. `found`
  /// has room for every id, and the start of it is returned.
  std::span<Found> find(std::span<const int64_t> ids, size_t bound,
                        Found *found) const;

private:
  /// A slot has so many bits of the filter, as a power of two.
  static constexpr unsigned filterBits = 4;

  int64_t idOf(size_t i) const;
  uint64_t hash(int64_t id) const;
  /// The slot that has the id, or else the empty one that would.
  size_t slotFor(int64_t id) const;
  void enter(size_t slot, uint32_t i);
  void makeRoom(size_t most);

  size_t width = 0, count = 0;
  Bytes rows;
  std::vector<uint32_t> slots; ///< A row's number from 1; 0 if empty.
  /// Most records are not tracked, and one bit of this says so with no branch.
  std::vector<uint64_t> filter;
  unsigned shift = 0;
};

} // namespace ds
