#include "runtime/device/Device.h"

#include "runtime/device/LastingMemory.h"
#include "runtime/support/Warnings.h"

#include <algorithm>

namespace ds {

Device::Device(const Driver &driver, DeviceBudget &budget,
               std::string processor)
    : driver(driver), processor(std::move(processor)), budget(budget) {}

Device::~Device() { releaseAll(); }

Status Device::follow(std::optional<Driver::Handle> given) {
  readable = {};
  stream = Driver::ownStream();
  if (!given)
    return driver.waitForAll() ? Status() : driver.waitForAll();
  Expected<bool> isOwn = driver.canUse(*given);
  if (!isOwn)
    return isOwn.error();
  if (*isOwn) {
    stream = *given;
    return {};
  }
  Status done = driver.wait(*given);
  return done ? driver.waitForAll() : done;
}

void Device::endStep() {
  constexpr size_t mostPrograms = 16;
  spare = std::exchange(borrowed, {});
  memory.shrinkTo((budget.limitBytes + budget.lastingBytes) / 2);
  while (programs.size() > mostPrograms) {
    auto oldest = std::ranges::min_element(
        programs, {}, [](const auto &each) { return each.second.lastUsed; });
    if (oldest->second.module)
      driver.unload(oldest->second.module);
    programs.erase(oldest);
  }
}

void Device::releaseAll() {
  forgetIfDestroyed();
  borrowed.clear();
  spare.clear();
  memory.shrinkTo(0);
  pinned.release(/*all=*/true);
  for (const auto &[identity, program] : std::exchange(programs, {}))
    if (program.module)
      driver.unload(program.module);
  if (witness)
    driver.free(stopHolding());
}

Expected<std::byte *> Device::borrowForStep(uint64_t sizeBytes) {
  auto same = std::ranges::find(spare, sizeBytes, &LastingMemory::sizeBytes);
  if (same != spare.end() && (*same)->isOn(*this)) {
    borrowed.push_back(std::move(*same));
    spare.erase(same);
    return borrowed.back()->first;
  }
  spare.clear();
  if (Status done = wait(); !done)
    return done.error();
  auto made = LastingMemory::allocate(*this, sizeBytes);
  if (!made)
    return made.error();
  return borrowed.emplace_back(std::move(*made))->first;
}

void Device::endBorrowings(size_t kept) { borrowed.resize(kept); }

Status Device::watchContext() {
  if (witness)
    return {};
  Expected<std::byte *> made = driver.allocate(1);
  if (!made)
    return made.error();
  uint64_t identity = driver.identityOf(*made);
  if (identity == 0) {
    driver.free(*made);
    return Error{"the driver does not know its own allocation"};
  }
  std::lock_guard lock(budget.mutex);
  witness = *made;
  witnessIdentity = identity;
  budget.holders.insert(this);
  return {};
}

bool Device::isDestroyed() const {
  return driver.identityOf(witness) != witnessIdentity;
}

bool Device::forgetIfDestroyed() {
  if (!witness || !isDestroyed())
    return false;
  stopHolding();
  memory.forget();
  pinned.forget();
  programs.clear();
  return true;
}

std::byte *Device::stopHolding() {
  std::lock_guard lock(budget.mutex);
  budget.holders.erase(this);
  return std::exchange(witness, nullptr);
}

void Device::unpinStale(DeviceBudget &budget) {
  std::lock_guard lock(budget.mutex);
  for (Device *holder : budget.holders)
    if (holder->pinned.hasStale() && !holder->isDestroyed())
      holder->pinned.release(/*all=*/false);
}

Status Device::download(std::span<std::byte> to, const std::byte *from) {
  while (!to.empty()) {
    std::span piece = pinned.firstPiece(to);
    if (Status begun = driver.download(piece, from, stream); !begun)
      return begun;
    to = to.subspan(piece.size());
    from += piece.size();
  }
  return {};
}

// The first may fail for an earlier call's sake, with copies still under way.
Status Device::wait() const {
  Status done = driver.wait(stream);
  if (!done && !driver.wait(stream))
    (void)driver.waitForAll();
  return done;
}

void Device::read(std::span<std::byte> to, const std::byte *from) {
  auto copy = [&] {
    Status begun = download(to, from), done = wait();
    return begun ? done : begun;
  };
  // A call may also report the failure of an earlier one.
  if (readable && !copy())
    readable = copy();
}

DeviceProgram &Device::programOf(uint64_t identity) {
  DeviceProgram &program = programs[identity];
  program.lastUsed = ++uses;
  return program;
}

void Device::warnOfCopies(int32_t rank, Copied what, const std::string &why) {
  constexpr const char *copies[] = {
      "its data from the GPU before it is filtered",
      "a service's input from the GPU before it is filtered",
      "a window's cells from the GPU at each output"};
  std::string message = "rank " + std::to_string(rank) + " copies " +
                        copies[size_t(what)] + ", because " + why;
  if (warnings.insert(message).second)
    warn(message);
}

} // namespace ds
