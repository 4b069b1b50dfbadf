#include "runtime/launch/Watchdog.h"

#include "runtime/net/Contact.h"
#include "runtime/net/Sockets.h"
#include "runtime/support/Threads.h"
#include <fstream>
#include <set>
#include <sys/syscall.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr Milliseconds contactRetryInterval(20);

} // namespace

Watchdog::Watchdog(OutputFolder output, Milliseconds timeout,
                   Instant startDeadline,
                   std::function<void(const std::string &)> onFailure)
    : output(std::move(output)), timeout(timeout),
      thread(
          startQuietThread("ds-watchdog", [this, startDeadline,
                                           onFailure = std::move(onFailure)] {
            if (std::optional<std::string> why = findFailure(startDeadline);
                why && pause({}))
              onFailure(*why);
          })) {}

Watchdog::~Watchdog() {
  {
    std::lock_guard lock(mutex);
    stopping = true;
  }
  changed.notify_one();
  thread.join();
}

bool Watchdog::pause(Clock::duration length) {
  std::unique_lock lock(mutex);
  return !changed.wait_for(lock, length, [this] { return stopping; });
}

void Watchdog::keepHoldOf(const Contact &contact) {
  std::lock_guard lock(mutex);
  for (const StagerAddress &stager : contact.stagers) {
    if (stager.host != hostIdentity())
      continue;
    FileDescriptor process(int(syscall(SYS_pidfd_open, pid_t(stager.pid), 0)));
    // In a container, its id means nothing here.
    std::ifstream words("/proc/" + std::to_string(stager.pid) + "/cmdline");
    for (std::string word; process && std::getline(words, word, '\0');)
      if (word == contact.run)
        processes.push_back(std::exchange(process, {}));
  }
}

void Watchdog::killSurvivors() {
  std::lock_guard lock(mutex);
  for (const FileDescriptor &process : processes)
    syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0);
}

std::optional<std::string> Watchdog::findFailure(Instant startDeadline) {
  Expected<Contact> contact = Error{};
  while (!(contact = readContact(output)))
    if (!pause(contactRetryInterval) || Clock::now() >= startDeadline)
      return "the stager did not start in time";
  keepHoldOf(*contact);
  std::string host = hostIdentity();
  // This host may have no route to some, and that is no fault of theirs.
  std::set<size_t> haveAnswered;
  do {
    // Stagers that drain take it away.
    if (Expected<Contact> newer = readContact(output))
      contact = std::move(newer);
    for (size_t i = 0; i < contact->stagers.size() && pause({}); ++i) {
      const StagerAddress &stager = contact->stagers[i];
      auto answers = [&] {
        Instant deadline = Clock::now() + timeout;
        return connectTo(*contact, stager, deadline) ||
               (mayExit && Clock::now() < deadline - timeout / 8);
      };
      // It must not make a stager open a port.
      if (stager.host != host && stager.port == 0)
        continue;
      // On this host the first greeting may already be too late.
      if (stager.host == host)
        haveAnswered.insert(i);
      if (answers())
        haveAnswered.insert(i);
      // Twice, since this process may have been stopped with it.
      else if (haveAnswered.contains(i) && pause(timeout / 4) && !answers())
        return "stager " + std::to_string(i) + " (process " +
               std::to_string(stager.pid) + ") does not answer";
    }
  } while (pause(timeout / 2));
  return std::nullopt;
}

} // namespace ds
