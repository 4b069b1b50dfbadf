#include "runtime/net/SharedMemory.h"

#include "runtime/model/Marshal.h"
#include "runtime/support/ForkGuard.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr size_t maxRecentSlabs = 64;

} // namespace

Expected<SharedArena> SharedArena::create() {
  SharedArena arena;
  arena.file = FileDescriptor(closedOnFork([] {
    return memfd_create("ds-buffer", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  }));
  // If the file could shrink, a tap could fault the stager that maps it.
  if (!arena.file || fcntl(arena.file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0)
    return systemError("make a shared buffer");
  return arena;
}

Expected<SharedArena::Range> SharedArena::allocate(uint64_t sizeBytes) {
  sizeBytes = alignUp(std::max<uint64_t>(sizeBytes, 1), sysconf(_SC_PAGESIZE));
  if (Status allowed = checkFileSizeLimit(endOffset + sizeBytes); !allowed)
    return allowed.error();
  if (ftruncate(file.get(), static_cast<off_t>(endOffset + sizeBytes)) != 0)
    return systemError("grow the shared buffer");
  uint64_t offset = std::exchange(endOffset, endOffset + sizeBytes);
  Expected<Mapping> memory = mapFile(file.get(), offset, sizeBytes, true);
  if (!memory)
    return memory.error();
  // A child would share these pages, and could change a block on offer.
  madvise(memory->get(), sizeBytes, MADV_DONTFORK);
  return Range{*memory, offset, sizeBytes};
}

void SharedArena::discard(const Range &range) {
  madvise(range.memory.get(), range.sizeBytes, MADV_REMOVE);
}

Expected<SharedArenaReader> SharedArenaReader::create(FileDescriptor file) {
  int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || !(seals & F_SEAL_SHRINK))
    return Error{"the tap's shared buffer did not arrive"};
  SharedArenaReader reader;
  reader.file = std::move(file);
  return reader;
}

Expected<Mapping> SharedArenaReader::mapSlab(uint64_t offset,
                                             uint64_t sizeBytes) {
  auto known = std::ranges::find_if(recent, [&](const auto &slab) {
    return slab.offset == offset && slab.sizeBytes == sizeBytes;
  });
  if (known != recent.end()) {
    recent.splice(recent.begin(), recent, known);
    return known->memory;
  }
  Expected<uint64_t> fileBytes = fileSize(file.get());
  if (!fileBytes || offset > *fileBytes || sizeBytes > *fileBytes - offset)
    return Error{"a block lies outside the tap's buffer"};
  Expected<Mapping> memory = mapFile(file.get(), offset, sizeBytes, false);
  if (memory)
    recent.push_front({*memory, offset, sizeBytes});
  if (recent.size() > maxRecentSlabs)
    recent.pop_back();
  return memory;
}

Status SharedArenaReader::attach(Block &block,
                                 const message::InMemory &location) {
  Expected<Mapping> slab = mapSlab(location.slabOffset, location.slabBytes);
  if (!slab)
    return slab.error();
  auto extent = location.extents.begin();
  for (Part &part : block.parts) {
    auto mappings = std::make_shared<std::vector<Mapping>>();
    part.memory = mappings;
    for (size_t i = 0; i < part.fields.size(); ++i, ++extent) {
      uint64_t slabBytes =
          extent->slabBytes ? extent->slabBytes : location.slabBytes;
      Expected<Mapping> own =
          extent->slabBytes ? mapSlab(extent->slabOffset, slabBytes) : slab;
      if (!own)
        return own.error();
      if (extent->address > slabBytes ||
          part.columnBytes(i) > slabBytes - extent->address)
        return Error{"a column lies outside its block"};
      part.columns.push_back(own->get() + extent->address);
      if (mappings->empty() || mappings->back() != *own)
        mappings->push_back(*own);
    }
  }
  return {};
}

} // namespace ds
