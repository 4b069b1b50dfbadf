// The GPUs that one stream's arrays are on.
#pragma once

#include "runtime/device/Device.h"
#include "runtime/model/BlockInput.h"

namespace ds {

class Devices {
public:
  explicit Devices(std::shared_ptr<DeviceBudget> budget = nullptr)
      : budget(std::move(budget)) {}

  /// Fails if so many bytes from `address` on would leave their allocation on a
  /// GPU. The message follows the name of a field.
  static Expected<bool> isOnDevice(const void *address, uint64_t sizeBytes);

  /// The host can read managed memory, though that is on a GPU.
  static bool hidesFromHost(const void *address);

  /// Gives each field that has a patch on a GPU a pager, and waits for the work
  /// that computes it. Null if there is none; otherwise the GPU of the first.
  Expected<Device *> beginStep(BlockInput &block);
  /// Fails if what a pager has given since then was not the field's.
  Status readable() const;
  void endStep();

  /// From any memory to the host's.
  Status copy(std::span<std::byte> to, const std::byte *from);

  std::optional<Driver::Handle> stream; ///< The application's.

private:
  Expected<Device *> enter(const void *address);

  std::shared_ptr<DeviceBudget> budget;
  std::map<const Driver *, Device> known;
  std::vector<Device *> entered; ///< In this step.
};

} // namespace ds
