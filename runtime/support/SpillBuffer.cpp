#include "runtime/support/SpillBuffer.h"

#include <algorithm>
#include <sys/mman.h>

namespace ds {

Expected<Mapping> mapWorkspace(uint64_t sizeBytes) {
  Expected<Mapping> memory = mapAnonymous(std::max<uint64_t>(sizeBytes, 1));
  if (memory)
    madvise(memory->get(), sizeBytes, MADV_HUGEPAGE);
  return memory;
}

SpillBuffer::SpillBuffer(uint64_t sizeBytes, uint64_t allowanceBytes,
                         Path scratchFolder)
    : file(std::move(scratchFolder)) {
  if (sizeBytes <= allowanceBytes)
    if (Expected<Mapping> mapped = mapWorkspace(sizeBytes))
      memory = *mapped;
}

void SpillBuffer::write(uint64_t offset, ByteSpan bytes) {
  if (bytes.empty() || !outcome)
    return;
  endBytes = std::max(endBytes, offset + bytes.size());
  if (memory)
    std::ranges::copy(bytes, memory.get() + offset);
  else
    outcome = file.write(offset, bytes);
}

Expected<Sealed> SpillBuffer::seal() const {
  if (!outcome)
    return outcome.error();
  if (!file.exists())
    return Sealed{memory, {memory.get(), endBytes}};
  Expected<Mapping> mapped = file.map(0, endBytes);
  if (!mapped)
    return mapped.error();
  return Sealed{*mapped, {mapped->get(), endBytes}, /*isMapped=*/true};
}

} // namespace ds
