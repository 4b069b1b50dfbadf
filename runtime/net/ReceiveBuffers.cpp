#include "runtime/net/ReceiveBuffers.h"
#include "runtime/model/Marshal.h"

#include <algorithm>
#include <cstdlib>
#include <sys/mman.h>

namespace ds {
namespace {

/// Below this, whole pages would waste much of what many small blocks take.
constexpr uint64_t minMappedBytes = 64 << 10;

Expected<Mapping> takeFromHeap(uint64_t sizeBytes) {
  void *memory = std::aligned_alloc(columnAlignment,
                                    alignUp(sizeBytes + 1, columnAlignment));
  if (!memory)
    return systemError("allocate memory for a block");
  return Mapping(static_cast<std::byte *>(memory), std::free);
}

} // namespace

void ReceiveBuffers::Idle::add(const Buffer &buffer) {
  if (buffer.touchedBytes > maxBytes)
    return;
  buffers.push_front(buffer);
  sizeBytes += buffer.touchedBytes;
  while (sizeBytes > maxBytes)
    remove(std::prev(buffers.end()));
}

ReceiveBuffers::Buffer
ReceiveBuffers::Idle::remove(std::list<Buffer>::iterator buffer) {
  Buffer removed = std::move(*buffer);
  buffers.erase(buffer);
  sizeBytes -= removed.touchedBytes;
  return removed;
}

std::optional<ReceiveBuffers::Buffer>
ReceiveBuffers::reuse(uint64_t sizeBytes) {
  std::lock_guard lock(idle->mutex);
  std::list<Buffer> &buffers = idle->buffers;
  auto found = std::ranges::find_if(buffers, [&](const Buffer &each) {
    return sizeBytes <= each.capacityBytes &&
           each.touchedBytes <= sizeBytes + sizeBytes / 8;
  });
  if (found != buffers.end())
    return idle->remove(found);
  for (uint64_t freedBytes = 0; freedBytes < sizeBytes && !buffers.empty();)
    freedBytes += idle->remove(std::prev(buffers.end())).touchedBytes;
  return std::nullopt;
}

Expected<Mapping> ReceiveBuffers::take(uint64_t sizeBytes) {
  if (sizeBytes < minMappedBytes)
    return takeFromHeap(sizeBytes);
  std::optional<Buffer> buffer = reuse(sizeBytes);
  if (!buffer) {
    // Counts change from step to step; address space costs nothing.
    uint64_t capacityBytes = sizeBytes + sizeBytes / 4;
    Expected<Mapping> memory = mapAnonymous(capacityBytes);
    if (!memory)
      return memory;
    madvise(memory->get(), sizeBytes, MADV_HUGEPAGE);
    buffer = {*memory, capacityBytes};
  }
  buffer->touchedBytes = std::max(buffer->touchedBytes, sizeBytes);
  return Mapping(buffer->memory.get(), Return{*buffer, idle});
}

void ReceiveBuffers::Return::operator()(std::byte *) const {
  if (std::shared_ptr<Idle> owner = pool.lock()) {
    std::lock_guard lock(owner->mutex);
    owner->add(buffer);
  }
}

Mapping ReceiveBuffers::memoryUnder(const Mapping &taken) {
  const auto *deleter = std::get_deleter<Return>(taken);
  return deleter ? deleter->buffer.memory : taken;
}

} // namespace ds
