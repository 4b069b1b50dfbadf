// A stager's copies of the blocks that wait for live readers.
#pragma once

#include "runtime/net/Messages.h"
#include "runtime/net/ReceiveBuffers.h"
#include "runtime/store/write/StepFile.h"

#include <atomic>

namespace ds {

/// Any thread may call.
class ReaderMemory {
public:
  explicit ReaderMemory(uint64_t limitBytes)
      : limitBytes(limitBytes), buffers(limitBytes) {}

  /// It counts until the result goes, which is null if there is no room.
  std::shared_ptr<const void> reserve(uint64_t sizeBytes);
  /// The step with copies of the service's parts, and no others.
  std::optional<ServiceStep> copy(ServiceStep own);

private:
  const uint64_t limitBytes;
  const std::shared_ptr<std::atomic<uint64_t>> usedBytes =
      std::make_shared<std::atomic<uint64_t>>();
  ReceiveBuffers buffers;
};

/// Packs what is wanted of `blocks`, which are by rank and have one part each.
/// Returns how much of `to` that takes; nothing if they do not have it.
std::optional<uint64_t> packCells(std::span<const BlockRef> blocks,
                                  const message::WantCells &wanted,
                                  std::span<std::byte> to);

} // namespace ds
