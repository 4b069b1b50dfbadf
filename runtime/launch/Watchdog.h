// Notices a stager that is stopped, hung or cut off, which no exit status would
// show.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/net/Contact.h"
#include "runtime/support/Clock.h"

#include <condition_variable>
#include <functional>

#include <atomic>
#include <thread>

namespace ds {

class Watchdog {
public:
  /// Greets each stager in turn, on a thread of its own. If one that has
  /// answered before is silent for twice `timeout`, or none has appeared by
  /// `startDeadline`, it calls `onFailure` with the reason, once.
  Watchdog(OutputFolder output, Milliseconds timeout, Instant startDeadline,
           std::function<void(const std::string &)> onFailure);
  ~Watchdog();

  /// From now on, a stager that has stopped listening has not failed.
  void expectExit() { mayExit = true; }

  /// Kills those on this host, which a launcher that has crashed leaves behind.
  void killSurvivors();

private:
  void keepHoldOf(const Contact &contact);
  /// Returns false if it is to stop.
  bool pause(Clock::duration length);
  std::optional<std::string> findFailure(Instant startDeadline);

  const OutputFolder output;
  const Milliseconds timeout;
  std::mutex mutex;
  std::condition_variable changed;
  bool stopping = false;
  std::vector<FileDescriptor> processes;
  std::atomic<bool> mayExit = false;
  std::thread thread;
};

} // namespace ds
