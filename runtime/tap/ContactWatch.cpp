#include "runtime/tap/ContactWatch.h"

#include "runtime/journal/OutputFolder.h"
#include "runtime/support/Threads.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <sys/stat.h>

namespace ds {
namespace {

/// Each look is a request to a file server, which gets about a thousand a
/// second from all ranks at most, and fewer as the wait goes on.
Clock::duration pauseAfter(Clock::duration waited, int32_t ranks) {
  return std::max<Clock::duration>(
      std::clamp<Clock::duration>(waited / 8, Milliseconds(20),
                                  std::chrono::seconds(2)),
      Milliseconds(ranks));
}

} // namespace

ContactWatch::Stamp ContactWatch::stampOf(const Path &contact) {
  OutputFolder{contact.parent_path().parent_path()}.forgetMissingNames();
  struct stat status{};
  if (stat(contact.c_str(), &status) != 0)
    return {};
  return {status.st_ino,
          status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

void ContactWatch::begin(Stamp passedOver) {
  std::lock_guard lock(mutex);
  if (stopping)
    return;
  isWanted = true;
  began = Clock::now();
  useless = passedOver;
  changed.notify_one();
  if (!thread.joinable())
    thread = startQuietThread("ds-watch", [this] {
      try {
        watch();
      } catch (const std::exception &failure) {
        report({failure.what()});
      }
    });
}

void ContactWatch::watch() {
  Stamp tried;
  for (std::unique_lock lock(mutex);;) {
    changed.wait(lock, [this] { return isWanted || stopping; });
    if (changed.wait_for(lock, pauseAfter(Clock::now() - began, ranks),
                         [this] { return stopping; }))
      return;
    // A link that is made now may be lost, and begin() called, before `attach`
    // returns.
    isWanted = false;
    Stamp passedOver = useless;
    lock.unlock();
    Stamp found = stampOf(contact);
    Verdict verdict = found == Stamp() || found == passedOver
                          ? Verdict::TryAgain
                          : attach(std::exchange(tried, found) == found);
    lock.lock();
    if (verdict == Verdict::GiveUp)
      return;
    isWanted |= verdict != Verdict::Attached;
    if (verdict == Verdict::TryNext)
      useless = found;
  }
}

void ContactWatch::stop() {
  {
    std::lock_guard lock(mutex);
    stopping = true;
  }
  changed.notify_one();
  if (thread.joinable())
    thread.join();
}

} // namespace ds
