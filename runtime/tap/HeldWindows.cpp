#include "runtime/tap/HeldWindows.h"

#include "runtime/jit/Invocation.h"
#include "runtime/support/Text.h"

namespace ds {

bool HeldWindows::willHold(const ServiceKey &service, const Window &window,
                           const Block &block) const {
  HostStateGuard guard;
  std::lock_guard lock(mutex);
  Expected<double> clock = window.clockOf(block.step, block.attributes);
  if (!clock)
    return false;
  auto held = services.find(service);
  // The next output is taken to come after as long as this one did.
  double next = 2 * *clock - (held == services.end()
                                  ? *clock
                                  : held->second.lastClock.value_or(*clock));
  Window::Place place = window.placeOf(*clock);
  return !place.isLast && window.placeOf(next).number == place.number;
}

uint64_t HeldWindows::prepare(Part &part) {
  std::lock_guard lock(mutex);
  auto held = services.find(part.service);
  uint64_t ownBytes = part.sizeBytes();
  if (held == services.end())
    return ownBytes;
  held->second.sums.makeRoomIn(part);
  // The same cells take no more, but there may be new bins.
  return part.has(FieldKind::Grid)
             ? ownBytes - std::min(ownBytes, held->second.sums.sizeBytes())
             : ownBytes;
}

uint64_t HeldWindows::sizeBytes() const {
  std::lock_guard lock(mutex);
  uint64_t total = 0;
  for (const auto &[service, held] : services)
    total += held.sums.sizeBytes();
  return total;
}

Status HeldWindows::exchange(const Reduction &reduction, const std::string &run,
                             const Block &block, Part &part,
                             DirectGrids direct) {
  HostStateGuard guard;
  std::lock_guard lock(mutex);
  const Window &window = *reduction.window;
  Expected<double> clock = window.clockOf(block.step, block.attributes);
  bool isHeld = std::exchange(part.isHeld, false);
  if (!clock || part.partial->isEmpty())
    return {};
  Held &held = services
                   .try_emplace(part.service,
                                Held{block.stream, window, HeldSums(reduction)})
                   .first->second;
  Window::Place place = window.placeOf(*clock);
  Status stored;
  if (held.lastClock &&
      (window.placeOf(*held.lastClock).number != place.number ||
       held.run != run || !held.sums.suits(part, direct)))
    stored = store(part.service, held);
  if (Status summed = isHeld ? held.sums.takeFrom(part, direct, block.step)
                             : held.sums.giveTo(part, direct, block.step);
      !summed)
    stored = Error{"the window of " + quote(part.service.name) +
                   " will lack some of this rank's outputs up to step " +
                   std::to_string(block.step) + ": " + summed.error().message};
  held.run = run;
  held.lastStep = block.step;
  held.lastClock = *clock;
  return stored;
}

Status HeldWindows::storeEnded(const Block &block) {
  std::lock_guard lock(mutex);
  Status stored;
  for (auto &[service, held] : services) {
    if (held.stream != block.stream)
      continue;
    HostStateGuard guard;
    Expected<double> clock = held.window.clockOf(block.step, block.attributes);
    Window::Place place = held.window.placeOf(clock ? *clock : 0);
    // A service that has let a whole window go by may be gone for good.
    if (place.number - 1 > held.window.placeOf(*held.lastClock).number)
      held.sums.freeIfEmpty();
    if (clock && !place.isLast &&
        place.number == held.window.placeOf(*held.lastClock).number)
      continue;
    if (Status own = store(service, held); !own)
      stored = own;
  }
  return stored;
}

Status HeldWindows::storeReplaced(const ServiceKey &newest) {
  std::lock_guard lock(mutex);
  Status stored;
  for (auto old = services.lower_bound({newest.name});
       old != services.end() && old->first < newest; old = services.erase(old))
    if (Status own = store(old->first, old->second); !own)
      stored = own;
  return stored;
}

Status HeldWindows::storeAll() {
  std::lock_guard lock(mutex);
  Status stored;
  for (auto &[service, held] : services)
    if (Status own = store(service, held); !own)
      stored = own;
  return stored;
}

Status HeldWindows::store(const ServiceKey &service, Held &held) {
  if (held.sums.isEmpty())
    return {};
  HostStateGuard guard;
  Expected<Tables> sums = held.sums.release(rank);
  Status written =
      sums ? WindowPiece{std::move(*sums)}.write(
                 windowFolder(output, service.name, held.window,
                              held.window.placeOf(*held.lastClock).number),
                 {held.run, held.lastStep, OutputFolder::ownerName(rank)}, sync)
           : sums.error();
  return written ? written
                 : Error{"the window of " + quote(service.name) +
                         " will lack this rank's outputs up to step " +
                         std::to_string(held.lastStep) + ": " +
                         written.error().message};
}

} // namespace ds
