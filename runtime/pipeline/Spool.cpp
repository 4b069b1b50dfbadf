#include "runtime/pipeline/Spool.h"

#include "runtime/format/Marshal.h"

#include <cstdlib>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace ds {
namespace {

/// A step whose output is smaller than this needs no file.
constexpr uint64_t maxHeldBytes = 32 << 20;
/// A column's last lines are read again, to finish its checksum.
constexpr uint64_t tailBytes = 4096;

uint64_t pageBytes() { return sysconf(_SC_PAGESIZE); }

} // namespace

Expected<std::vector<std::byte *>> Spool::allocateColumns(Part &part) {
  Expected<std::vector<std::byte *>> memory = ds::allocateColumns(part);
  columns.clear();
  for (size_t i = 0; memory && i < memory->size(); ++i) {
    columns[(*memory)[i]] = {fileBytes};
    fileBytes += alignUp(part.columnBytes(i), columnAlignment);
  }
  return memory;
}

void Spool::moveOut(const std::byte *memory, uint64_t endBytes) {
  if (!file && outcome) {
    std::string name = folder / "spool.XXXXXX";
    file = FileDescriptor(mkostemp(name.data(), O_CLOEXEC));
    if (!file || unlink(name.c_str()) != 0)
      outcome = systemError("write to", folder);
  }
  Column &column = columns.at(memory);
  uint64_t start = std::exchange(column.movedBytes, endBytes);
  if (outcome)
    outcome = writeAt(file.get(), column.fileOffset + start,
                      {memory + start, endBytes - start}, folder);
  // The pages at either end may be a neighbour's too.
  uintptr_t first = alignUp(uintptr_t(memory), pageBytes());
  uintptr_t end = (uintptr_t(memory) + endBytes) / pageBytes() * pageBytes();
  if (first < end)
    madvise(reinterpret_cast<void *>(first), end - first, MADV_DONTNEED);
}

Progress Spool::progress() {
  return [this](std::byte *memory, uint64_t writtenBytes) {
    if (writtenBytes > columns.at(memory).movedBytes + tailBytes +
                           maxHeldBytes / columns.size())
      moveOut(memory, writtenBytes - tailBytes);
  };
}

Status Spool::seal(Part &part) {
  heldBytes += part.sizeBytes();
  if (!file && outcome && heldBytes <= maxHeldBytes)
    return {};
  if (part.sizeBytes() == 0)
    return outcome;
  for (size_t i = 0; i < part.fields.size(); ++i)
    if (part.columnBytes(i) > 0)
      moveOut(part.columns[i], part.columnBytes(i));
  if (!outcome)
    return outcome;
  uint64_t start = columns.begin()->second.fileOffset;
  Expected<Mapping> mapped =
      mapFile(file.get(), start, fileBytes - start, false);
  if (!mapped)
    return mapped.error();
  for (const std::byte *&column : part.columns)
    column = mapped->get() + (columns.at(column).fileOffset - start);
  part.memory = *mapped;
  part.isMapped = true;
  return {};
}

} // namespace ds
