// What is done with the cells of the blocks that wait for live readers. The
// blocks are by rank, and have one part each.
#pragma once

#include "runtime/net/Messages.h"
#include "runtime/net/ReceiveBuffers.h"

namespace ds {

Expected<std::vector<BlockRef>> copyBlocks(std::span<const BlockRef> blocks,
                                           ReceiveBuffers &buffers);

/// Returns how much of `to` that takes; nothing if the blocks do not have it.
std::optional<uint64_t> packCells(std::span<const BlockRef> blocks,
                                  const message::WantCells &wanted,
                                  std::span<std::byte> to);

} // namespace ds
