#include "runtime/device/PinnedPages.h"

#include "runtime/model/Marshal.h"

#include <algorithm>
#include <unistd.h>

namespace ds {

void PinnedPages::pin(std::span<std::byte> bytes,
                      const std::shared_ptr<const void> &owner) {
  // Less would not repay the call, and would leave many small ranges.
  constexpr uint64_t leastBytes = 64 << 10;
  uint64_t pageBytes = sysconf(_SC_PAGESIZE);
  uint64_t before = reinterpret_cast<uintptr_t>(bytes.data()) % pageBytes;
  std::span rest(bytes.data() - before,
                 alignUp(before + bytes.size(), pageBytes));
  std::lock_guard lock(mutex);
  while (owner && !rest.empty()) {
    std::span piece = firstPiece(rest);
    auto next = ranges.upper_bound(piece.data());
    bool isPinned =
        next != ranges.begin() && std::prev(next)->second.end > piece.data();
    if (!isPinned && piece.size() >= leastBytes &&
        driver.pin(piece.data(), piece.size())) {
      ranges[piece.data()] = {piece.data() + piece.size(), owner.get()};
      owners[owner.get()] = owner;
    }
    rest = rest.subspan(piece.size());
  }
}

std::span<std::byte> PinnedPages::firstPiece(std::span<std::byte> bytes) const {
  std::lock_guard lock(mutex);
  auto next = ranges.upper_bound(bytes.data());
  std::byte *end = bytes.data() + bytes.size();
  if (next != ranges.begin() && std::prev(next)->second.end > bytes.data())
    end = std::min(end, std::prev(next)->second.end);
  else if (next != ranges.end())
    end = std::min(end, next->first);
  return {bytes.data(), end};
}

bool PinnedPages::hasStale() const {
  std::lock_guard lock(mutex);
  return std::ranges::any_of(
      owners, [](const auto &each) { return each.second.use_count() == 1; });
}

void PinnedPages::release(bool all) {
  std::lock_guard lock(mutex);
  for (auto owner = owners.begin(); owner != owners.end();) {
    if (!all && owner->second.use_count() > 1) {
      ++owner;
      continue;
    }
    std::erase_if(ranges, [&](const auto &range) {
      if (range.second.owner == owner->first)
        driver.unpin(range.first);
      return range.second.owner == owner->first;
    });
    owner = owners.erase(owner);
  }
}

void PinnedPages::forget() {
  std::lock_guard lock(mutex);
  ranges.clear();
  owners.clear();
}

} // namespace ds
