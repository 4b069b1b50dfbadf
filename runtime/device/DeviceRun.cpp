#include "runtime/device/DeviceRun.h"

#include "runtime/support/Checksum.h"

#include <algorithm>

namespace ds {

DeviceRun::DeviceRun(Device &device, const DeviceCode *code)
    : device(device), code(code),
      program(code ? &device.programOf(code->identity) : nullptr) {
  if (Status watched = device.watchContext(); !watched)
    decline(watched.error());
}

void DeviceRun::decline(Error why) {
  if (!failure)
    failure = std::move(why);
}

void DeviceRun::fail(Error why) {
  if (!failure && program)
    program->isBarred = true;
  decline(std::move(why));
}

void DeviceRun::check(const Status &status) {
  if (!status)
    fail(status.error());
}

uint64_t DeviceRun::stagingBytes() const {
  return std::min<uint64_t>(device.budget.limitBytes / 8, 32 << 20);
}

std::byte *DeviceRun::allocateBytes(uint64_t sizeBytes) {
  if (failure)
    return nullptr;
  // Making room may free what a kernel is still using.
  if (!device.memory.hasRoomFor(sizeBytes))
    wait();
  Expected<std::byte *> taken = device.memory.take(sizeBytes);
  if (!taken)
    decline(taken.error());
  return taken ? *taken : nullptr;
}

void DeviceRun::clear(void *to, uint64_t sizeBytes) {
  if (failure || sizeBytes == 0)
    return;
  isBusy = true;
  check(device.driver.clear(static_cast<std::byte *>(to), sizeBytes,
                            device.stream));
}

void DeviceRun::upload(void *to, ByteSpan from) {
  uploadInPlace(to, uploading.emplace_back(from.begin(), from.end()));
}

void DeviceRun::uploadInPlace(void *to, ByteSpan from) {
  if (failure || from.empty())
    return;
  isBusy = true;
  check(
      device.driver.upload(static_cast<std::byte *>(to), from, device.stream));
}

void DeviceRun::download(std::span<std::byte> to, const void *from) {
  if (failure)
    return;
  isBusy = true;
  check(device.download(to, static_cast<const std::byte *>(from)));
}

// Even after a failure, since a copy may still be writing to the host.
void DeviceRun::wait() {
  if (std::exchange(isBusy, false))
    check(device.wait());
  uploading.clear();
}

DeviceProgram &DeviceRun::loadedLibrary() {
  if (!library)
    library =
        &device.programOf(checksum(std::as_bytes(std::span(code->library))));
  return *library;
}

void DeviceRun::launchIn(DeviceProgram &in, const std::string &text,
                         const std::string &name, uint64_t threads,
                         std::vector<uint64_t> arguments) {
  if (failure || threads == 0)
    return;
  auto taken = [&](const Expected<Driver::Handle> &handle) {
    if (!handle)
      fail(handle.error());
    return handle ? *handle : nullptr;
  };
  if (!in.module)
    in.module = taken(device.driver.load(text));
  Driver::Handle &kernel = in.kernels[name];
  if (in.module && !kernel)
    kernel = taken(device.driver.findKernel(in.module, name));
  if (!kernel)
    return;
  isBusy = hasLaunched = true;
  check(device.driver.launch(kernel,
                             (threads - 1) / abi::device::blockThreads + 1,
                             arguments, device.stream));
}

} // namespace ds
