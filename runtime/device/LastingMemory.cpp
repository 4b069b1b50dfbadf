#include "runtime/device/LastingMemory.h"

#include "runtime/support/Text.h"

namespace ds {

Expected<std::unique_ptr<LastingMemory>>
LastingMemory::allocate(Device &device, uint64_t sizeBytes) {
  DeviceBudget &budget = device.budget;
  Expected<int> gpu = device.driver.gpu();
  if (!gpu)
    return gpu.error();
  // Making room may free what queued work is still to use.
  if (Status idle = device.wait(); !idle)
    return idle.error();
  // The rest is for the kernels that fill them, and for other services.
  bool mayTake =
      (budget.lastingBytes += sizeBytes) <= budget.limitBytes / 4 * 3;
  if (mayTake)
    device.memory.shrinkTo(budget.limitBytes - sizeBytes);
  bool isLeft = (budget.usedBytes += sizeBytes) <= budget.limitBytes;
  Expected<std::byte *> first =
      mayTake && isLeft
          ? device.driver.allocateLasting(sizeBytes, device.stream)
          : Error{(mayTake ? "other services hold too much of the "
                           : "windows need more than three quarters of the ") +
                  formatBytes(budget.limitBytes) + " of 'device_memory'"};
  if (!first) {
    budget.usedBytes -= sizeBytes;
    budget.lastingBytes -= sizeBytes;
    return first.error();
  }
  std::unique_ptr<LastingMemory> made(
      new LastingMemory(device, *gpu, *first, sizeBytes));
  if (Status ready = device.wait(); !ready)
    return ready.error();
  if (made->identity = device.driver.identityOf(*first); made->identity == 0)
    return Error{"the driver does not know its own allocation"};
  return made;
}

LastingMemory::~LastingMemory() {
  (void)Driver::visit(gpu, [&](const Driver &driver) {
    if (identity == 0 || isStillOurs(driver))
      driver.free(first);
    return Status();
  });
  budget.usedBytes -= sizeBytes;
  budget.lastingBytes -= sizeBytes;
}

bool LastingMemory::isOn(const Device &device) const {
  Expected<int> its = device.driver.gpu();
  return its && *its == gpu && isStillOurs(device.driver);
}

Status LastingMemory::read(std::span<std::byte> to) const {
  return Driver::visit(gpu, [&](const Driver &driver) -> Status {
    if (!isStillOurs(driver))
      return Error{"the GPU no longer has its sums"};
    Device reader(driver, budget, "");
    reader.stream = Driver::ownStream();
    reader.read(to, first);
    return reader.readable;
  });
}

} // namespace ds
