// The stagers that `ds run` starts: one process, or an MPI job.
#pragma once

#include "runtime/config/Config.h"

namespace ds {

/// They drain and exit when their lifeline closes, as it does even if this
/// process is killed.
class Stagers {
public:
  /// Returns once taps can connect.
  Status start(const Config &config, const std::string &run);
  void reapIfEnded();
  void drain();
  /// Has the launcher continue any that are stopped. It may say so, which is
  /// why drain() does not.
  void wake() const;
  /// Only the blocks of ranks that never flushed are lost by this.
  void abandon() const;
  bool running() const { return process != 0; }

private:
  pid_t process = 0;
  bool hasLauncher = false;
  FileDescriptor lifeline;
};

} // namespace ds
