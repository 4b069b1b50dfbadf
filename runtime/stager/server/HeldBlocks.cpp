#include "runtime/stager/server/HeldBlocks.h"

#include "runtime/model/Marshal.h"
#include "runtime/store/Tiling.h"

#include <algorithm>

namespace ds {
namespace {

bool isInside(const Patch &box, const Patch &patch) {
  return std::ranges::equal(box, patch, [](const Axis &part, const Axis &all) {
    return part.count > 0 && part.count <= all.count &&
           part.offset >= all.offset && part.offset <= all.end() - part.count &&
           part.ghostLo == 0 && part.ghostHi == 0;
  });
}

/// Returns the rest of `to`.
std::optional<std::span<std::byte>> packBox(const Part &part, size_t column,
                                            const Patch &box,
                                            std::span<std::byte> to) {
  uint64_t cellBytes = part.fields[column].recordBytes();
  const std::byte *cells = part.columns[column];
  for (const Patch &patch : part.setOf(column).patches) {
    if (isInside(box, patch) && ownedCells(box) * cellBytes <= to.size()) {
      copyBox(box, cellBytes, patch, cells, box, to.data());
      return to.subspan(ownedCells(box) * cellBytes);
    }
    cells += cellsInMemory(patch) * cellBytes;
  }
  return std::nullopt;
}

} // namespace

Expected<std::vector<BlockRef>> copyBlocks(std::span<const BlockRef> blocks,
                                           ReceiveBuffers &buffers) {
  uint64_t sizeBytes = 0;
  for (const BlockRef &block : blocks)
    sizeBytes += paddedBytes(block->parts[0]);
  Expected<Mapping> memory = buffers.take(sizeBytes);
  if (!memory)
    return memory.error();
  std::byte *next = memory->get();
  std::vector<BlockRef> copies;
  for (const BlockRef &block : blocks) {
    auto copy = std::make_shared<Block>(*block);
    Part &part = copy->parts[0];
    part.isMapped = false;
    std::vector<std::byte *> columns = placeColumns(part, {*memory, next});
    for (size_t i = 0; i < columns.size(); ++i) {
      // It writes past the cache, and so takes half the time of a plain copy.
      ColumnWriter column(columns[i]);
      column.append({block->parts[0].columns[i], part.columnBytes(i)});
      column.finish();
    }
    next += paddedBytes(part);
    copies.push_back(std::move(copy));
  }
  return copies;
}

std::optional<uint64_t> packCells(std::span<const BlockRef> blocks,
                                  const message::WantCells &wanted,
                                  std::span<std::byte> to) {
  std::optional<std::span<std::byte>> rest = to;
  for (const auto &[rank, box] : wanted.boxes) {
    auto block = std::ranges::lower_bound(blocks, rank, {}, &Block::rank);
    if (block == blocks.end() || (*block)->rank != rank)
      return std::nullopt;
    const Part &part = (*block)->parts[0];
    std::optional<size_t> column = part.find(wanted.field);
    rest = column ? packBox(part, *column, box, *rest) : std::nullopt;
    if (!rest)
      return std::nullopt;
  }
  return to.size() - rest->size();
}

} // namespace ds
