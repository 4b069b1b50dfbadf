#include "runtime/tap/BufferPool.h"

#include "runtime/model/Marshal.h"

#include <algorithm>
#include <numeric>
#include <sys/mman.h>
#include <unistd.h>

namespace ds {
namespace {

/// Each is a mapping, of which a process has some 65,000.
constexpr size_t maxSlabs = 4096;
constexpr int passesUntilStale = 4;

uint64_t pageBytes() { return sysconf(_SC_PAGESIZE); }

bool isLoanOf(std::string_view name, std::string_view stream) {
  return name.size() > stream.size() && name.starts_with(stream) &&
         name[stream.size()] == '/';
}

/// Counts change from step to step; address space costs nothing.
uint64_t capacityFor(uint64_t sizeBytes) {
  return alignUp(sizeBytes + sizeBytes / 4, columnAlignment) + columnAlignment;
}

uint64_t heapBytes(const Part &part) {
  uint64_t total = sizeof(Part) + part.heapBytes() +
                   part.fields.size() * sizeof(message::Extent);
  for (const GridRead &grid : part.gridsRead)
    total += heapBytes(grid.domain);
  for (const Param &param : part.params)
    total += sizeof(Param) + param.value.size();
  for (const Feature &feature : part.features)
    for (const Summary &element : feature.elements)
      total += sizeof(Summary) + element.arrivals.rows.size() +
               element.keys.size() * (sizeof(uint32_t) + sizeof(double));
  return total;
}

} // namespace

uint64_t descriptionBytes(const Block &block) {
  uint64_t total = sizeof(Block);
  for (const Attribute &attribute : block.attributes.changing->sorted)
    total += sizeof(Attribute) + attribute.value.size();
  for (const Part &part : block.parts)
    total += heapBytes(part);
  // Its offer has a copy, until the stager reads that.
  return 2 * total;
}

void prefault(std::byte *column, uint64_t sizeBytes) {
  uintptr_t skipBytes = reinterpret_cast<uintptr_t>(column) % pageBytes();
  // Kernels before Linux 5.14 refuse, and take the faults.
  madvise(column - skipBytes, sizeBytes + skipBytes, MADV_POPULATE_WRITE);
}

bool BufferPool::Slab::suits(const Need &need) const {
  return raw == need.raw && isInWindow == need.isInWindow &&
         std::ranges::equal(slots, need.columnBytes,
                            [](const Slot &slot, uint64_t sizeBytes) {
                              return sizeBytes <= slot.capacityBytes;
                            });
}

uint64_t BufferPool::Slab::chargeBytes() const {
  uint64_t total = descriptionBytes;
  for (const Slot &slot : slots)
    total += std::max(slot.residentBytes, slot.reservedBytes);
  return alignUp(total, pageBytes());
}

uint64_t BufferPool::residentBytes() const {
  uint64_t total = heldBytes;
  for (const Slab &slab : slabs)
    total += slab.chargeBytes();
  return total;
}

bool BufferPool::couldEverHold(const Need &need) const {
  uint64_t total = need.lentBytes + need.descriptionBytes +
                   need.heldBytes.value_or(heldBytes);
  for (uint64_t sizeBytes : need.charges())
    total += sizeBytes;
  return alignUp(total, pageBytes()) <= limitBytes;
}

BufferPool::Slabs::iterator BufferPool::findIdle(const Need &need) {
  auto found = slabs.end();
  for (auto slab = slabs.begin(); slab != slabs.end(); ++slab) {
    // A block also passes over its stream's loans, so that those that end go
    // stale.
    if (slab->leaseId != 0 ||
        !(slab->stream == need.stream || isLoanOf(slab->stream, need.stream)))
      continue;
    if (slab->stream != need.stream || !slab->suits(need))
      slab->timesPassedOver += !need.isInWindow;
    else if (found == slabs.end())
      found = slab;
  }
  return found;
}

BufferPool::Slabs::iterator BufferPool::addSlab(const Need &need) {
  Slab slab{need.stream, need.raw, need.isInWindow};
  uint64_t totalBytes = 0;
  for (uint64_t sizeBytes : need.columnBytes) {
    slab.slots.push_back({totalBytes, capacityFor(sizeBytes)});
    totalBytes += slab.slots.back().capacityBytes;
  }
  Expected<SharedArena::Range> range = arena.allocate(totalBytes);
  if (!range)
    return slabs.end();
  slab.range = *range;
  return slabs.insert(slabs.begin(), std::move(slab));
}

/// Discards idle slabs, the longest idle first, if that brings the pool within
/// its limits.
bool BufferPool::makeRoom() {
  uint64_t totalBytes = residentBytes();
  size_t count = slabs.size();
  auto within = [&] { return totalBytes <= limitBytes && count <= maxSlabs; };
  std::vector<Slabs::iterator> victims;
  for (auto slab = slabs.end(); slab != slabs.begin() && !within();)
    if ((--slab)->leaseId == 0) {
      totalBytes -= slab->chargeBytes();
      --count;
      victims.push_back(slab);
    }
  if (!within())
    return false;
  for (Slabs::iterator victim : victims) {
    onRemoval(victim->range.bytes());
    SharedArena::discard(victim->range);
    slabs.erase(victim);
  }
  return true;
}

std::optional<BufferPool::Lease> BufferPool::acquire(const Need &need) {
  if (!couldEverHold(need))
    return std::nullopt;
  heldBytes = need.heldBytes.value_or(heldBytes);
  // An old slab may be refused only for the pages that it already has.
  for (bool fresh : {false, true}) {
    auto slab = fresh ? addSlab(need) : findIdle(need);
    if (slab == slabs.end())
      continue;
    Lease lease{++lastLeaseId, slab->range, {}, fresh};
    slab->leaseId = lease.id;
    slab->descriptionBytes = need.descriptionBytes;
    lease.columns.reserve(slab->slots.size());
    for (size_t i = 0; i < slab->slots.size(); ++i) {
      slab->slots[i].reservedBytes = need.charges()[i];
      lease.columns.push_back(slab->range.memory.get() + slab->slots[i].offset);
    }
    if (makeRoom()) {
      slab->timesPassedOver = 0;
      return lease;
    }
    slab->leaseId = slab->descriptionBytes = 0;
    for (Slot &slot : slab->slots)
      slot.reservedBytes = 0;
    if (fresh)
      slabs.erase(slab);
  }
  return std::nullopt;
}

void BufferPool::settle(uint64_t id, std::span<const uint64_t> writtenBytes,
                        uint64_t descriptionBytes) {
  auto slab = std::ranges::find(slabs, id, &Slab::leaseId);
  slab->descriptionBytes = descriptionBytes;
  for (size_t i = 0; i < writtenBytes.size(); ++i) {
    Slot &slot = slab->slots[i];
    // A column with a sparse tail has its last page to itself.
    slot.residentBytes = std::max(
        {slot.residentBytes, writtenBytes[i],
         std::min(alignUp(writtenBytes[i], pageBytes()), slot.reservedBytes)});
    slot.reservedBytes = 0;
  }
  constexpr uint64_t negligibleBytes = 1 << 20;
  uint64_t usedBytes = std::accumulate(writtenBytes.begin(), writtenBytes.end(),
                                       descriptionBytes);
  bool isMostlyUnused = slab->chargeBytes() > 2 * usedBytes + negligibleBytes;
  slab->timesMostlyUnused = isMostlyUnused ? slab->timesMostlyUnused + 1 : 0;
}

void BufferPool::tie(uint64_t id, uint64_t other) {
  std::ranges::find(slabs, id, &Slab::leaseId)->leaseId = other;
}

void BufferPool::release(uint64_t id) {
  for (auto next = slabs.begin(); next != slabs.end();) {
    auto slab = next++;
    if (slab->leaseId != id)
      continue;
    // If it was never settled, any of it may have been written.
    for (Slot &slot : slab->slots)
      slot.residentBytes =
          std::max(slot.residentBytes, std::exchange(slot.reservedBytes, 0));
    slab->leaseId = slab->descriptionBytes = 0;
    slabs.splice(slabs.begin(), slabs, slab);
  }
}

std::vector<SharedArena::Range> BufferPool::takeStale() {
  std::vector<SharedArena::Range> stale;
  slabs.remove_if([&](const Slab &slab) {
    bool isStale = slab.leaseId == 0 &&
                   std::max(slab.timesPassedOver, slab.timesMostlyUnused) >=
                       passesUntilStale;
    if (isStale)
      stale.push_back(slab.range);
    return isStale;
  });
  for (const SharedArena::Range &range : stale)
    onRemoval(range.bytes());
  return stale;
}

} // namespace ds
