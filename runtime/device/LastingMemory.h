// A GPU's memory for a window. An application may reset its context, or close
// the stream, before the sums have been stored, so this belongs to neither.
#pragma once

#include "runtime/device/Device.h"

namespace ds {

class LastingMemory {
public:
  /// No kernel may be running, since this may free what one is using.
  static Expected<std::unique_ptr<LastingMemory>> allocate(Device &device,
                                                           uint64_t sizeBytes);
  LastingMemory(const LastingMemory &) = delete;
  LastingMemory &operator=(const LastingMemory &) = delete;
  /// All work on it must have been waited for.
  ~LastingMemory();

  bool isOn(const Device &device) const;
  /// Its start. From any thread, into memory that the tap has not pinned.
  Status read(std::span<std::byte> to) const;

  std::byte *const first;
  const uint64_t sizeBytes;

private:
  LastingMemory(Device &device, int gpu, std::byte *first, uint64_t sizeBytes)
      : first(first), sizeBytes(sizeBytes), budget(device.budget), gpu(gpu) {}

  /// If a driver did free it with a context, the application's own memory could
  /// come to have its address.
  bool isStillOurs(const Driver &driver) const {
    return driver.identityOf(first) == identity;
  }

  DeviceBudget &budget;
  const int gpu;
  uint64_t identity = 0;
};

} // namespace ds
