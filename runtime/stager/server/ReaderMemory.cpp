#include "runtime/stager/server/ReaderMemory.h"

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

std::shared_ptr<const void> ReaderMemory::reserve(uint64_t sizeBytes) {
  std::shared_ptr<const void> share(
      usedBytes.get(),
      [used = usedBytes, sizeBytes](const void *) { *used -= sizeBytes; });
  return (*usedBytes += sizeBytes) <= limitBytes ? share : nullptr;
}

std::optional<ServiceStep> ReaderMemory::copy(ServiceStep own) {
  uint64_t cellBytes = 0, otherBytes = 0;
  for (const BlockRef &block : own.blocks) {
    const Part &part = *block->outputOf(*own.service);
    cellBytes += paddedBytes(part);
    otherBytes += sizeof(Block) + sizeof(Part) + part.heapBytes();
    if (std::ranges::any_of(part.fields, [](const Field &field) {
          return field.recordBytes() > message::outboxSlotBytes;
        }))
      return std::nullopt;
  }
  std::shared_ptr<const void> share = reserve(cellBytes + otherBytes);
  Expected<Mapping> memory = share ? buffers.take(cellBytes) : Error{};
  if (!memory)
    return std::nullopt;
  auto owner = std::make_shared<std::pair<Mapping, decltype(share)>>(
      *memory, std::move(share));
  std::byte *next = memory->get();
  for (BlockRef &block : own.blocks) {
    const Part &original = *block->outputOf(*own.service);
    auto copied = std::make_shared<Block>(*block);
    copied->parts = {original};
    Part &part = copied->parts[0];
    part.isMapped = false;
    std::vector<std::byte *> columns = placeColumns(part, {owner, next});
    for (size_t i = 0; i < columns.size(); ++i) {
      // It writes past the cache, and so takes half the time of a plain copy.
      ColumnWriter column(columns[i]);
      column.append({original.columns[i], part.columnBytes(i)});
      column.finish();
    }
    next += paddedBytes(part);
    block = std::move(copied);
  }
  return own;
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
