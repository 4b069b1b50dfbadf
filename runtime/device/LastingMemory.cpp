#include "runtime/device/LastingMemory.h"

#include "runtime/support/Text.h"

namespace ds {

Expected<std::unique_ptr<LastingMemory>>
LastingMemory::allocate(Device &device, uint64_t sizeBytes) {
  DeviceBudget &budget = device.budget;
  Expected<int> gpu = device.driver.gpu();
  if (!gpu)
    return gpu.error();
  Expected<std::byte *> first = Error{
      "windows need more than the three quarters that they may take of the " +
      formatBytes(budget.limitBytes) + " of 'device_memory'"};
  // The rest is for the kernels that fill them, and for other services.
  bool fits = (budget.lastingBytes += sizeBytes) <= budget.limitBytes / 4 * 3;
  if (fits)
    device.memory.shrinkTo(budget.limitBytes - sizeBytes);
  fits &= (budget.usedBytes += sizeBytes) <= budget.limitBytes;
  if (fits)
    first = device.driver.allocateLasting(sizeBytes, device.stream);
  if (!first) {
    budget.usedBytes -= sizeBytes;
    budget.lastingBytes -= sizeBytes;
    return first.error();
  }
  std::unique_ptr<LastingMemory> made(
      new LastingMemory(device, *gpu, *first, sizeBytes));
  if (Status ready = device.wait(); !ready)
    return ready.error();
  return made;
}

LastingMemory::~LastingMemory() {
  (void)Driver::visit(gpu, [&](const Driver &driver) {
    driver.free(first);
    return Status();
  });
  budget.usedBytes -= sizeBytes;
  budget.lastingBytes -= sizeBytes;
}

bool LastingMemory::isOn(const Device &device) const {
  Expected<int> its = device.driver.gpu();
  return its && *its == gpu;
}

Status LastingMemory::read(std::span<std::byte> to, const void *from) const {
  return Driver::visit(gpu, [&](const Driver &driver) {
    Device reader(driver, budget, "");
    reader.stream = Driver::ownStream();
    reader.read(to, static_cast<const std::byte *>(from));
    return reader.readable;
  });
}

} // namespace ds
