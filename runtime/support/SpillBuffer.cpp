#include "runtime/support/SpillBuffer.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace ds {

Expected<Mapping> mapWorkspace(uint64_t sizeBytes) {
  Expected<Mapping> memory = mapAnonymous(std::max<uint64_t>(sizeBytes, 1));
  if (memory)
    madvise(memory->get(), sizeBytes, MADV_HUGEPAGE);
  return memory;
}

SpillBuffer::SpillBuffer(uint64_t sizeBytes, uint64_t allowanceBytes,
                         Path scratchFolder)
    : SpillBuffer(std::move(scratchFolder)) {
  if (sizeBytes <= allowanceBytes)
    if (Expected<Mapping> mapped = mapWorkspace(sizeBytes))
      memory = *mapped;
}

void SpillBuffer::write(uint64_t offset, ByteSpan bytes) {
  if (bytes.empty() || !firstFailure)
    return;
  endBytes = std::max(endBytes, offset + bytes.size());
  if (memory)
    std::ranges::copy(bytes, memory.get() + offset);
  else
    firstFailure = writeToFile(offset, bytes);
}

Status SpillBuffer::writeToFile(uint64_t offset, ByteSpan bytes) {
  if (!file) {
    std::string name = folder / "scratch.XXXXXX";
    file = FileDescriptor(mkostemp(name.data(), O_CLOEXEC));
    if (!file || unlink(name.c_str()) != 0)
      return systemError("write to", folder);
  }
  return writeAt(file.get(), offset, bytes, folder);
}

Expected<Sealed> SpillBuffer::seal(uint64_t offset, uint64_t sizeBytes) const {
  if (!firstFailure)
    return firstFailure.error();
  Expected<Mapping> mapped =
      file ? mapFile(file.get(), offset, sizeBytes, /*writable=*/false)
           : Mapping(memory, memory.get() + offset);
  if (!mapped)
    return mapped.error();
  return Sealed{*mapped, {mapped->get(), sizeBytes}, /*isMapped=*/bool(file)};
}

} // namespace ds
