// One grid's sums over the outputs of a window, in a GPU's memory. Each row has
// the bits that it would have on the host.
#pragma once

#include "runtime/device/LastingMemory.h"
#include "runtime/jit/DirectGrid.h"

namespace ds {

/// Each `grid` must have a device.
class DeviceRows {
public:
  static Expected<DeviceRows> allocate(const DirectGrid &grid);

  /// The greatest abi::device::ValueKind of its values.
  static uint32_t greatestKind(DeviceRun &run, const DirectGrid &grid);
  /// Whether the GPU sums the grid as the host would sum those values.
  static bool agrees(DeviceRun &run, const DirectGrid &grid,
                     std::span<const double> values);

  bool isOn(const Device &device) const { return memory->isOn(device); }
  /// False, with a warning, if the rows are as they were. Fails if even that
  /// cannot be told.
  Expected<bool> add(const DirectGrid &grid);

  /// Empty if nothing has been added.
  Expected<std::vector<Word>> read() const;
  /// During a step, into the tap's buffer, which `owner` keeps alive.
  Status copyTo(std::span<Word> to, Device &device,
                const std::shared_ptr<const void> &owner) const;

private:
  DeviceRows(std::unique_ptr<LastingMemory> memory, uint64_t words)
      : memory(std::move(memory)), words(words) {}

  Word *rows() const { return reinterpret_cast<Word *>(memory->first); }
  /// The kernel counts its own runs, to show whether a failure came before one.
  Word *counter() const { return rows() + words; }

  std::unique_ptr<LastingMemory> memory;
  uint64_t words, outputs = 0;
};

} // namespace ds
