#include "runtime/device/Devices.h"

#include "runtime/device/DevicePager.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>

namespace ds {

Expected<bool> Devices::isOnDevice(const void *address, uint64_t sizeBytes) {
  Expected<Driver::Allocation> found =
      sizeBytes > 0 ? Driver::locate(address) : Driver::Allocation();
  if (!found)
    return found.error();
  if (!found->driver)
    return false;
  // A kernel that read past it would ruin the application's context.
  if (uint64_t room = found->end - static_cast<const std::byte *>(address);
      sizeBytes > room)
    return Error{"spans " + plural(sizeBytes, "byte") +
                 ", but its allocation on the GPU ends after " +
                 std::to_string(room)};
  return true;
}

bool Devices::hidesFromHost(const void *address) {
  Expected<Driver::Allocation> found = Driver::locate(address);
  return !found || (found->driver && !found->isManaged);
}

Expected<Device *> Devices::enter(const void *address) {
  Expected<Driver::Allocation> found = Driver::locate(address);
  if (!found)
    return found.error();
  if (!found->driver)
    return {nullptr};
  if (!known.contains(found->driver)) {
    Expected<std::string> processor = found->driver->processor();
    if (!processor)
      return processor.error();
    known.try_emplace(found->driver, *found->driver, *budget, *processor);
  }
  Device &device = known.at(found->driver);
  if (std::ranges::count(entered, &device) > 0)
    return &device;
  // The application's stream has gone with its context.
  if (device.forgetIfDestroyed() && stream == device.stream)
    stream.reset();
  if (Status ordered = device.follow(stream); !ordered)
    return ordered.error();
  return entered.emplace_back(&device);
}

Expected<Device *> Devices::beginStep(BlockInput &block) {
  entered.clear();
  for (size_t i = 0; i < block.fields.size(); ++i) {
    FieldInput &input = block.inputs[i];
    std::vector<Residence> patches;
    for (const std::byte *address : input.patches) {
      Expected<Device *> device = enter(address);
      if (!device)
        return Error{"cannot read " + quote(block.fields[i].name) +
                     " from the GPU: " + device.error().message};
      patches.push_back({*device, address});
      if (*device)
        input.gpu = (*device)->processor;
    }
    if (input.gpu.empty())
      continue;
    input.pager = std::make_shared<DevicePager>(
        std::move(patches), block.setOf(i), block.fields[i].recordBytes(),
        input.strideBytes);
    input.patches.clear();
  }
  return entered.empty() ? nullptr : entered[0];
}

Status Devices::readable() const {
  for (const Device *device : entered)
    if (!device->readable)
      return Error{"cannot read the step from the GPU: " +
                   device->readable.error().message};
  return {};
}

// Only the first GPU of a step runs anything.
void Devices::endStep() {
  for (auto &[driver, device] : known)
    if (!entered.empty() && &device != entered[0])
      device.releaseAll();
    else if (!entered.empty())
      device.endStep();
  entered.clear();
  Device::unpinStale(*budget);
}

Status Devices::copy(std::span<std::byte> to, const std::byte *from) {
  if (to.empty())
    return {};
  entered.clear();
  Expected<Device *> device = enter(from);
  if (!device)
    return device.error();
  // That GPU is no part of the next step.
  entered.clear();
  if (!*device) {
    std::memcpy(to.data(), from, to.size());
    return {};
  }
  (*device)->read(to, from);
  return (*device)->readable;
}

} // namespace ds
