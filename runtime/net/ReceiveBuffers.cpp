#include "runtime/net/ReceiveBuffers.h"

#include <algorithm>
#include <sys/mman.h>

namespace ds {

std::optional<ReceiveBuffers::Buffer>
ReceiveBuffers::reuse(uint64_t sizeBytes) {
  std::lock_guard lock(idle->mutex);
  std::list<Buffer> &buffers = idle->buffers;
  auto found = std::ranges::find_if(buffers, [&](const Buffer &each) {
    return sizeBytes <= each.capacityBytes &&
           each.touchedBytes <= sizeBytes + sizeBytes / 8;
  });
  if (found != buffers.end()) {
    Buffer buffer = std::move(*found);
    buffers.erase(found);
    return buffer;
  }
  for (uint64_t freedBytes = 0; freedBytes < sizeBytes && !buffers.empty();
       buffers.pop_back())
    freedBytes += buffers.back().touchedBytes;
  return std::nullopt;
}

Expected<Mapping> ReceiveBuffers::take(uint64_t sizeBytes) {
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
  return Mapping(buffer->memory.get(),
                 [buffer = *buffer, pool = std::weak_ptr(idle)](std::byte *) {
                   if (std::shared_ptr<Idle> owner = pool.lock()) {
                     std::lock_guard lock(owner->mutex);
                     owner->buffers.push_front(buffer);
                   }
                 });
}

} // namespace ds
