// The stagers that `ds run` starts: one process, or an MPI job.
#pragma once

#include "runtime/launch/Job.h"
#include "runtime/launch/Watchdog.h"

#include <future>

namespace ds {

/// They drain and exit when their lifeline closes, as it does even if this
/// process is killed.
class Stagers {
public:
  Stagers(const Config &config, Job &job)
      : config(config), job(job), run(job.run) {}

  /// Returns once taps can connect.
  Status start();
  /// Until keepNoLonger() or drain(), it starts new ones in their place, or for
  /// the application's next launch.
  void reapIfEnded();
  void keepNoLonger() { isKept = false; }
  void drain();
  /// Continues any that are stopped. A launcher may say that it does so, which
  /// is why drain() does not ask one.
  void wake(bool throughLauncher) const;
  /// Only the blocks of ranks that never flushed are lost by this.
  void abandon();
  bool running() const { return process != 0; }
  /// While this holds, the job is in another thread's hands.
  bool isBetweenRuns() const { return nextRun.valid(); }

private:
  Status launch(bool takesOver);
  /// Returns their exit status if they end instead.
  std::optional<int> awaitContact();
  void watch();
  void restart();
  void beginNextRun();
  void serveNextRun();

  const Config &config;
  Job &job;
  std::string run;
  std::future<Status> nextRun;
  std::jthread finisher;
  /// So that the watchdog signals no process that has been reaped.
  std::mutex reaping;
  pid_t process = 0;
  bool hasLauncher = false, isKept = true, wasAbandoned = false;
  FileDescriptor lifeline;
  Clock::duration startTime{}; ///< What the first took.
  uint32_t fruitlessRestarts = 0;
  uint64_t indexBytes =
      0; ///< At the last restart; it grows with each step file.
  std::optional<Watchdog> watchdog;
};

} // namespace ds
