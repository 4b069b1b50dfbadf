// Starts and reaps child processes.
#pragma once

#include "runtime/support/Files.h"

#include <atomic>
#include <mutex>
#include <unistd.h>

namespace ds {

struct SpawnOptions {
  /// Becomes the child's standard input, if not negative.
  int input = -1;
  int output = -1; ///< Likewise, its standard output.
  /// Keeps Ctrl-C from reaching the child.
  bool ownProcessGroup = false;
  bool blocksOnInput = false;         ///< On its end of a lifeline.
  Path folder;                        ///< Where it runs, if not here.
  std::vector<std::string> variables; ///< "NAME=value", beside those inherited.
};

/// Any thread may signal() it: once it has been reaped, its number is not used
/// again. A forked copy of this process leaves it alone.
class ChildProcess {
public:
  /// Runs `command`, found on $PATH, with no shell and no signal blocked. On
  /// failure errno is set. It can be started again once it has been reaped.
  Status start(const std::vector<std::string> &command,
               const SpawnOptions &options);
  /// The same, in a process group of its own, with a socket for its standard
  /// input. Returns the other end, which closes even if this process is killed.
  Expected<FileDescriptor>
  startWithLifeline(const std::vector<std::string> &command,
                    SpawnOptions options = {});

  bool isRunning() const { return id() != 0; }
  /// 0 unless it has yet to be reaped.
  pid_t id() const { return parent == getpid() ? process.load() : 0; }
  void signal(int number);
  void signalGroup(int number);

  /// Whether it has ended, and waits to be reaped.
  bool hasEnded() const;
  /// Each reaps it, and returns its status as a shell would report it.
  int wait();
  std::optional<int> poll() {
    return hasEnded() ? std::optional(wait()) : std::nullopt;
  }

private:
  std::mutex reaping;
  std::atomic<pid_t> process = 0, parent = 0;
};

/// "was killed by signal 11 (Segmentation fault)", "ended with status 3"
std::string describeExit(int shellStatus);

/// Lets a process be started again and again, for as long as it gets work done.
class RestartPolicy {
public:
  /// `progress` is a file that grows with its work.
  RestartPolicy(Path progress, uint32_t maxFruitless)
      : progress(std::move(progress)), maxFruitless(maxFruitless) {}

  bool allowsAnother();
  uint32_t fruitlessRestarts() const { return fruitless; }

private:
  Path progress;
  uint32_t maxFruitless, fruitless = 0;
  uint64_t progressBytes = 0;
};

/// A connected pair of Unix sockets, both non-blocking.
Expected<std::pair<FileDescriptor, FileDescriptor>> makeSocketPair();

/// For this process and not its children. With SIGXFSZ or SIGPIPE blocked, the
/// write that would have raised it fails instead.
void blockSignal(int number);

} // namespace ds
