#include "runtime/tap/Loans.h"
#include "runtime/model/Marshal.h"

#include <algorithm>
#include <unistd.h>

namespace ds {

Expected<std::byte *> Loans::lend(StagerLink *link, const std::string &stream,
                                  uint64_t sizeBytes, bool wait) {
  // A step's loans tend to be those of the last, so each has its own slabs.
  BufferPool::Need need{
      stream + "/" + std::to_string(lent), true, {sizeBytes}, lentBytes};
  if (auto lease = link ? link->acquire(need, wait) : std::nullopt) {
    if (lease->fresh)
      prefault(lease->columns[0], sizeBytes);
    ordinary.erase(lent++);
    lentBytes += alignUp(sizeBytes, sysconf(_SC_PAGESIZE));
    return leases.emplace_back(std::move(*lease)).columns[0];
  }
  Ordinary &spare = ordinary[lent];
  if (!spare.memory || spare.sizeBytes < sizeBytes) {
    Expected<Mapping> memory = mapAnonymous(sizeBytes);
    if (!memory)
      return memory.error();
    spare = {*memory, sizeBytes};
  }
  ++lent;
  return spare.memory.get();
}

const BufferPool::Lease *Loans::holderOf(const BlockInput &input,
                                         size_t field) const {
  const Domain &set = input.setOf(field);
  const FieldInput &given = input.inputs[field];
  if (leases.empty() || set.patches.empty() || given.pager ||
      given.strideBytes != input.fields[field].recordBytes())
    return nullptr;
  auto first = reinterpret_cast<uintptr_t>(given.patches[0]), end = first;
  for (size_t i = 0; i < given.patches.size(); ++i) {
    if (reinterpret_cast<uintptr_t>(given.patches[i]) != end)
      return nullptr;
    end += cellsInMemory(set.patches[i]) * given.strideBytes;
  }
  auto holder = std::ranges::find_if(leases, [&](const auto &lease) {
    auto start = reinterpret_cast<uintptr_t>(lease.slab.memory.get());
    return first >= start && end <= start + lease.slab.sizeBytes;
  });
  return holder == leases.end() ? nullptr : &*holder;
}

bool Loans::holdsAnyOf(const BlockInput &input) const {
  for (size_t i = 0; !leases.empty() && i < input.fields.size(); ++i)
    if (holderOf(input, i))
      return true;
  return false;
}

std::vector<BufferPool::Lease> Loans::handOver(const BlockInput &input) {
  std::vector<BufferPool::Lease> holders;
  for (size_t i = 0; !leases.empty() && i < input.fields.size(); ++i)
    if (const BufferPool::Lease *holder = holderOf(input, i)) {
      holders.push_back(*holder);
      leases.erase(leases.begin() + (holder - leases.data()));
    }
  return holders;
}

void Loans::disown() {
  std::ranges::move(std::exchange(leases, {}), std::back_inserter(disowned));
  lentBytes = 0;
}

void Loans::takeBack(StagerLink *link) {
  disowned.clear();
  for (const BufferPool::Lease &lease : std::exchange(leases, {}))
    link->giveBack(lease);
  lentBytes = 0;
  ordinary.erase(ordinary.lower_bound(std::exchange(lent, 0)), ordinary.end());
}

} // namespace ds
