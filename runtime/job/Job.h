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

  /// Finds every mistake that can be found before the application starts.
  static Expected<Job> begin(const Config &config);
  /// Recovers any logs, and sums up.
  Expected<RunSummary> finish() const;
};

/// Blocks the signals that ask a job to stop, and `also`, and returns a
/// descriptor that reads them. Call it before starting any thread.
Expected<FileDescriptor> catchStopSignals(std::initializer_list<int> also = {});

/// Makes writing past `ulimit -f` an error and not a death, for this process
/// and not for its children.
void survivePastFileSizeLimit();

} // namespace ds
