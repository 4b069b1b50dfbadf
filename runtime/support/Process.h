// Starts and reaps child processes.
#pragma once

#include "runtime/support/Files.h"

#include <sys/types.h>

namespace ds {

struct SpawnOptions {
  /// Becomes the child's standard input, if not negative.
  int input = -1;
  int output = -1; ///< Likewise, its standard output.
  /// Keeps Ctrl-C from reaching the child.
  bool ownProcessGroup = false;
  Path folder;                        ///< Where it runs, if not here.
  std::vector<std::string> variables; ///< "NAME=value", beside those inherited.
};

/// Runs `command`, found on $PATH, with no shell and no signal blocked. On
/// failure errno is set.
Expected<pid_t> spawn(const std::vector<std::string> &command,
                      const SpawnOptions &options);

/// A connected pair of Unix sockets, both non-blocking.
Expected<std::pair<FileDescriptor, FileDescriptor>> makeSocketPair();

/// For this process and not its children. With SIGXFSZ or SIGPIPE blocked, the
/// write that would have raised it fails instead.
void blockSignal(int number);

/// Waits for the child, and returns its status as a shell would report it.
int awaitExit(pid_t child);
int shellStatus(int waitStatus);

} // namespace ds
