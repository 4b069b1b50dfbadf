// A GPU's memory, given out and taken back like a stack. Asking the driver is
// slow, and freeing stalls the whole GPU, so some is kept from step to step.
#pragma once

#include "runtime/device/Driver.h"

#include <atomic>
#include <list>
#include <mutex>
#include <set>

namespace ds {

class Device;

/// Shared by all of a rank's streams.
struct DeviceBudget {
  uint64_t limitBytes = 0;
  std::atomic<uint64_t> usedBytes = 0;
  std::atomic<uint64_t> lastingBytes = 0; ///< Of those, for windows.
  std::mutex mutex;
  std::set<Device *> holders; ///< Of anything in a context.
};

class DeviceMemory {
public:
  DeviceMemory(const Driver &driver, DeviceBudget &budget)
      : driver(driver), budget(budget) {}

  bool hasRoomFor(uint64_t sizeBytes) { return findRoom(sizeBytes) != nullptr; }
  Expected<std::byte *> take(uint64_t sizeBytes);
  /// How many have been taken; takeBack() returns to there.
  size_t depth() const { return taken.size(); }
  void takeBack(size_t depth);
  /// Frees what is not in use, until the rank has no more than this. The
  /// stream must be idle.
  void shrinkTo(uint64_t sizeBytes);
  /// For when the context has been destroyed, and its memory with it.
  void forget();

private:
  struct Chunk {
    std::byte *first = nullptr;
    uint64_t sizeBytes = 0, usedBytes = 0;
  };

  Chunk *findRoom(uint64_t sizeBytes);
  Status grow(uint64_t sizeBytes);

  const Driver &driver;
  DeviceBudget &budget;
  std::list<Chunk> chunks; ///< The smallest first.
  std::vector<std::pair<Chunk *, uint64_t>> taken;
};

} // namespace ds
