#include "runtime/reduce/TrackedRecords.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ds {

int64_t TrackedRecords::idOf(size_t i) const {
  int64_t id = 0;
  std::memcpy(&id, row(i), sizeof(id));
  return id;
}

/// A bit of the filter. Ids often have a rank in their high bits, or a stride.
uint64_t TrackedRecords::hash(int64_t id) const {
  constexpr uint64_t golden = 0x9e3779b97f4a7c15;
  uint64_t mixed = uint64_t(id) * golden;
  return (mixed ^ (mixed >> 32)) * golden >> shift;
}

size_t TrackedRecords::slotFor(int64_t id) const {
  size_t slot = hash(id) >> filterBits;
  while (slots[slot] != 0 && idOf(slots[slot] - 1) != id)
    slot = (slot + 1) & (slots.size() - 1);
  return slot;
}

void TrackedRecords::enter(size_t slot, uint32_t i) {
  slots[slot] = i + 1;
  uint64_t bit = hash(idOf(i));
  filter[bit / 64] |= uint64_t{1} << bit % 64;
}

void TrackedRecords::makeRoom(size_t most) {
  constexpr size_t fewestSlots = 4096;
  size_t wanted = std::bit_ceil(std::max(2 * most, fewestSlots));
  if (wanted <= slots.size())
    return;
  slots.assign(wanted, 0);
  filter.assign((wanted << filterBits) / 64, 0);
  shift = 64 - filterBits - std::countr_zero(wanted);
  for (uint32_t i = 0; i < count; ++i)
    enter(slotFor(idOf(i)), i);
}

Status TrackedRecords::add(ByteSpan added, size_t rowBytes) {
  if (rowBytes < sizeof(int64_t) || added.size() % rowBytes != 0 ||
      (count > 0 && rowBytes != width))
    return Error{"the records that were tracked have other first values"};
  if (count + added.size() / rowBytes > maxRows)
    return Error{"at most " + std::to_string(maxRows) +
                 " records can be tracked"};
  width = rowBytes;
  makeRoom(count + added.size() / width);
  if (rows.empty())
    rows.reserve(added.size());
  for (; !added.empty(); added = added.subspan(width)) {
    int64_t id = 0;
    std::memcpy(&id, added.data(), sizeof(id));
    if (size_t slot = slotFor(id); slots[slot] == 0) {
      rows.insert(rows.end(), added.data(), added.data() + width);
      enter(slot, count++);
    }
  }
  return {};
}

std::span<TrackedRecords::Found>
TrackedRecords::find(std::span<const int64_t> ids, size_t bound,
                     Found *found) const {
  if (bound == 0)
    return {};
  size_t likely = 0, sure = 0;
  for (uint32_t place = 0; place < ids.size(); ++place) {
    uint64_t bit = hash(ids[place]);
    found[likely] = {place, uint32_t(bit >> filterBits)};
    likely += filter[bit / 64] >> bit % 64 & 1;
  }
  // A pass of its own lets the cache misses of a large set overlap.
  for (const Found &each : std::span(found, likely))
    __builtin_prefetch(row(std::max(slots[each.row], 1U) - 1));
  for (Found each : std::span(found, likely))
    if (uint32_t held = slots[slotFor(ids[each.place])];
        held != 0 && held <= bound)
      found[sure++] = {each.place, held - 1};
  return {found, sure};
}

} // namespace ds
