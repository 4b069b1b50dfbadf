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
      : config(config), job(job), run(job.run), restarts(freshPolicy()) {}

  /// Returns once taps can connect.
  Status start();
  /// Until keepNoLonger() or drain(), it starts new ones in their place, or for
  /// the application's next launch.
  void reapIfEnded();
  void keepNoLonger() { isKept = false; }
  void drain();
  /// Continues any that are stopped. A launcher may say that it does so, which
  /// is why drain() does not ask one.
  void wake(bool throughLauncher);
  /// Only the blocks of ranks that never flushed are lost by this.
  void abandon();
  bool running() const { return process.isRunning(); }
  /// While this holds, the job is in another thread's hands.
  bool isBetweenRuns() const { return nextRun.valid(); }

private:
  Status launch(bool takesOver);
  /// Returns their exit status if they end instead.
  std::optional<int> awaitContact();
  RestartPolicy freshPolicy() const {
    return {OutputFolder{config.output}.index(), config.staging.relaunches};
  }
  void watch();
  void restart();
  void beginNextRun();
  void serveNextRun();

  const Config &config;
  Job &job;
  std::string run;
  std::future<Status> nextRun;
  std::jthread finisher;
  ChildProcess process;
  bool isKept = true;
  std::atomic<bool> hasLauncher = false, wasAbandoned = false;
  FileDescriptor lifeline;
  Clock::duration startTime{}; ///< What the first took.
  RestartPolicy restarts;
  std::optional<Watchdog> watchdog;
};

} // namespace ds
