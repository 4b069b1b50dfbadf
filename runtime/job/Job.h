// What `ds run` and a lone ds-stager do before and after the application.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/format/FolderAnchor.h"
#include "runtime/job/RunSummary.h"
#include "runtime/pipeline/Process.h"
#include "runtime/stages/Supervisor.h"

#include <csignal>

namespace ds {

/// A run that has been checked and begun, and the lock on its output folder.
struct Job {
  OutputFolder output;
  std::string run;
  FileDescriptor lock;
  bool isResumed = false;
  Graph graph;
  std::unique_ptr<Supervisor> stages;
  /// Absent in a stager that is not the lead.
  std::optional<FolderAnchor> anchor;

  /// Finds every mistake that can be found before the application starts.
  static Expected<Job> begin(const Config &config);
  /// The run of an application that has outlived its stagers, if there is one.
  static std::optional<Job> resume(const Config &config);
  /// Call it after catchStopSignals().
  Status startStages();
  /// Fails if the output folder has been moved or removed, and says where the
  /// job's steps go instead.
  Status checkFolder() const;
  /// Recovers any logs, lets the stages finish, and sums up.
  Expected<RunSummary> finish() const;
};

/// Blocks the signals that ask a job to stop, and `also`, and returns a
/// descriptor that reads them. Call it before starting any thread.
Expected<FileDescriptor> catchStopSignals(std::initializer_list<int> also = {});

} // namespace ds
