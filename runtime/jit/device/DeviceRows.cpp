#include "runtime/jit/device/DeviceRows.h"

#include "runtime/jit/device/Agreement.h"

#include <algorithm>

namespace ds {

static void addCellsToRows(DeviceRun &run, const DirectGrid &grid,
                           const abi::device::Values *values, uint64_t first,
                           uint64_t cells, Word *rows, Word *counter) {
  uint64_t components = grid.layout.size(), count = cells * components;
  run.launch("addOutput", count, values, components, first, count,
             grid.layout[0].bits, rows, counter);
}

Expected<DeviceRows> DeviceRows::allocate(const DirectGrid &grid) {
  uint64_t words = grid.values() * grid.layout[0].words();
  auto memory =
      LastingMemory::allocate(*grid.device, (words + 1) * sizeof(Word));
  if (!memory)
    return memory.error();
  return DeviceRows(std::move(*memory), words);
}

uint32_t DeviceRows::greatestKind(DeviceRun &run, const DirectGrid &grid) {
  DeviceRun::Scope scope(run);
  auto *found = run.allocateZeros<uint32_t>(1);
  run.launch("findKinds", grid.values(), grid.placeOn(run), grid.layout.size(),
             grid.values(), found);
  return run.get(found, 1)[0];
}

// Each value is added to its own row and then to the next, which has a sum.
bool DeviceRows::agrees(DeviceRun &run, const DirectGrid &grid,
                        std::span<const double> values) {
  DeviceRun::Scope scope(run);
  const Sums sums = grid.layout[0];
  const abi::device::Values *placed = grid.placeOn(run);
  uint64_t all = grid.cells.ownedCells(), components = grid.layout.size();
  uint64_t most = std::max<uint64_t>(
      run.stagingBytes() / (wordsOf(grid.layout) * sizeof(Word)), 1);
  for (uint64_t first = 0; run && first < all; first += most) {
    DeviceRun::Scope piece(run);
    uint64_t cells = std::min(most, all - first), count = cells * components;
    std::vector<Word> expected((count + 1) * sums.words());
    Word *rows = run.allocateZeros<Word>(expected.size() + 1);
    for (uint64_t shift = 0; run && shift < 2; ++shift) {
      addCellsToRows(run, grid, placed, first, cells,
                     rows + shift * sums.words(), rows + expected.size());
      for (uint64_t i = 0; i < count; ++i)
        sums.add(&expected[(i + shift) * sums.words()],
                 values[first * components + i], 1);
    }
    expected.push_back(2);
    if (!std::ranges::equal(run.get(rows, expected.size()), expected,
                            isSameWord))
      return false;
  }
  return true;
}

Expected<bool> DeviceRows::add(const DirectGrid &grid) {
  DeviceRun run(*grid.device, grid.code);
  DeviceRun::Scope scope(run);
  if (outputs == 0)
    run.clear(memory->first, memory->sizeBytes);
  addCellsToRows(run, grid, grid.placeOn(run), 0, grid.cells.ownedCells(),
                 rows(), counter());
  run.wait();
  Word counted = outputs + bool(run);
  if (!run)
    run.device.warnOfCopies(grid.rank, Device::Copied::WindowCells,
                            run.failure->message);
  // At the first output the counter may not even have been cleared.
  if (!run && outputs > 0) {
    run.device.read(std::as_writable_bytes(std::span(&counted, 1)),
                    reinterpret_cast<const std::byte *>(counter()));
    if (!run.device.readable)
      return run.device.readable.error();
  }
  return std::exchange(outputs, counted) != counted;
}

Expected<std::vector<Word>> DeviceRows::read() const {
  if (outputs == 0)
    return std::vector<Word>();
  std::vector<Word> copy(words);
  if (Status copied = memory->read(std::as_writable_bytes(std::span(copy)));
      !copied)
    return copied.error();
  return copy;
}

Status DeviceRows::copyTo(std::span<Word> to, Device &device,
                          const std::shared_ptr<const void> &owner) const {
  device.pinned.pin(std::as_writable_bytes(to), owner);
  device.read(std::as_writable_bytes(to), memory->first);
  return device.readable;
}

} // namespace ds
