// What `ds run` and a lone ds-stager do before and after the application.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/job/RunSummary.h"

#include <csignal>

namespace ds {

/// A run that has been checked and begun, and the lock on its output folder.
struct Job {
  OutputFolder output;
  std::string run;
  FileDescriptor lock;
  bool isResumed = false;

  /// Finds every mistake that can be found before the application starts.
  static Expected<Job> begin(const Config &config);
  /// The run of an application that has outlived its stagers, if there is one.
  static std::optional<Job> resume(const Config &config);
  /// Recovers any logs, and sums up.
  Expected<RunSummary> finish() const;
};

/// Blocks the signals that ask a job to stop, and `also`, and returns a
/// descriptor that reads them. Call it before starting any thread.
Expected<FileDescriptor> catchStopSignals(std::initializer_list<int> also = {});

/// For this process and not its children. With SIGXFSZ or SIGPIPE blocked, the
/// write that would have raised it fails instead.
void blockSignal(int number);

} // namespace ds
