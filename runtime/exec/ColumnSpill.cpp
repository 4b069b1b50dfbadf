#include "runtime/exec/ColumnSpill.h"

#include "runtime/model/Marshal.h"

#include <sys/mman.h>
#include <unistd.h>

namespace ds {
namespace {

/// A step whose output is smaller than this needs no file.
constexpr uint64_t maxHeldBytes = 32 << 20;
/// A column's last lines are read again, to finish its checksum.
constexpr uint64_t tailBytes = 4096;
/// A kernel reports what it has written, which says nothing of what it has
/// read.
constexpr Milliseconds inputSweepInterval(2);

uint64_t pageBytes() { return sysconf(_SC_PAGESIZE); }

} // namespace

Expected<std::vector<std::byte *>> ColumnSpill::allocateColumns(Part &part) {
  Expected<std::vector<std::byte *>> memory = ds::allocateColumns(part);
  for (size_t i = 0; memory && i < memory->size(); ++i) {
    if (part.columnBytes(i) > 0)
      columns[(*memory)[i]] = {part.memory.get(), fileBytes};
    fileBytes += alignUp(part.columnBytes(i), columnAlignment);
  }
  return memory;
}

void ColumnSpill::moveOut(const std::byte *memory, uint64_t endBytes) {
  Column &column = columns.at(memory);
  uint64_t start = std::exchange(column.movedBytes, endBytes);
  spilled.write(column.fileOffset + start, {memory + start, endBytes - start});
  // The pages at either end may be a neighbour's too.
  uintptr_t first = alignUp(uintptr_t(memory), pageBytes());
  uintptr_t end = (uintptr_t(memory) + endBytes) / pageBytes() * pageBytes();
  if (first < end)
    madvise(reinterpret_cast<void *>(first), end - first, MADV_DONTNEED);
}

void ColumnSpill::sweepBehind(const Part &input) {
  for (size_t i = 0; i < input.fields.size(); ++i)
    inputColumns.emplace_back(ByteSpan(input.columns[i], input.columnBytes(i)))
        .noteRead(1);
}

void ColumnSpill::sweepInput() {
  if (inputColumns.empty() || Clock::now() - lastSweep < inputSweepInterval)
    return;
  for (PageSweeper &column : inputColumns) {
    column.sweep();
    column.noteRead(1);
  }
  lastSweep = Clock::now();
}

Progress ColumnSpill::progress() {
  return [this](std::byte *memory, uint64_t writtenBytes) {
    sweepInput();
    if (writtenBytes > 0 && writtenBytes > columns.at(memory).movedBytes +
                                               tailBytes +
                                               maxHeldBytes / columns.size())
      moveOut(memory, writtenBytes - tailBytes);
  };
}

Status ColumnSpill::seal(Part &part) {
  heldBytes += part.sizeBytes();
  bool staysInMemory = spilled.sizeBytes() == 0 && heldBytes <= maxHeldBytes;
  std::map<size_t, uint64_t> offsets;
  uint64_t end = 0;
  for (size_t i = 0; !staysInMemory && i < part.fields.size(); ++i)
    if (part.columnBytes(i) > 0) {
      moveOut(part.columns[i], part.columnBytes(i));
      offsets[i] = columns.at(part.columns[i]).fileOffset;
      end = offsets[i] + part.columnBytes(i);
    }
  std::erase_if(columns, [&](const auto &column) {
    return column.second.owner == part.memory.get();
  });
  if (offsets.empty())
    return spilled.outcome();
  uint64_t start = offsets.begin()->second;
  Expected<Sealed> sealed = spilled.seal(start, end - start);
  if (!sealed)
    return sealed.error();
  part.columns.assign(part.fields.size(), sealed->bytes.data());
  for (auto [i, offset] : offsets)
    part.columns[i] += offset - start;
  part.memory = sealed->memory;
  part.isMapped = true;
  return {};
}

Expected<Part> ColumnSpill::copy(const BlockInput &input) {
  Part part = input.describe(/*withGhosts=*/false);
  Expected<std::vector<std::byte *>> room = allocateColumns(part);
  if (!room)
    return room.error();
  for (size_t i = 0; i < room->size(); ++i)
    part.checksums.push_back(input.pack(i, {}, (*room)[i], progress()));
  if (Status sealed = seal(part); !sealed)
    return sealed.error();
  return part;
}

} // namespace ds
