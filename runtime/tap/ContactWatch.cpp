#include "runtime/tap/ContactWatch.h"

#include "runtime/format/Clock.h"
#include "runtime/format/Report.h"
#include "runtime/net/Threads.h"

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
  struct stat status{};
  if (stat(contact.c_str(), &status) != 0)
    return {};
  return {status.st_ino,
          status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

ContactWatch::ContactWatch(Path contact, Stamp tried, int32_t ranks,
                           std::function<bool()> attach) {
  thread = startQuietThread("ds-watch", [=, this, contact = std::move(contact),
                                         attach = std::move(attach)]() mutable {
    Instant began = Clock::now();
    auto isStopped = [&] {
      std::unique_lock lock(mutex);
      return changed.wait_for(lock, pauseAfter(Clock::now() - began, ranks),
                              [this] { return stopping; });
    };
    try {
      while (!isStopped())
        if (Stamp found = stampOf(contact);
            std::exchange(tried, found) != found && found != Stamp() &&
            attach())
          return;
    } catch (const std::exception &failure) {
      report({failure.what()});
    }
  });
}

ContactWatch::~ContactWatch() {
  {
    std::lock_guard lock(mutex);
    stopping = true;
  }
  changed.notify_one();
  thread.join();
}

} // namespace ds
