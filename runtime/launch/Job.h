// What `ds run` and a lone ds-stager do before and after the application.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/journal/FolderAnchor.h"
#include "runtime/launch/RunSummary.h"
#include "runtime/pipeline/Supervisor.h"
#include "runtime/support/ChildProcess.h"

#include <csignal>

namespace ds {

/// The runs of one `ds run` or lone stager, one for each launch of the
/// application, and the lock on their output folder.
struct Job {
  OutputFolder output;
  std::string run; ///< The newest that it has begun.
  FileDescriptor lock;
  bool isResumed = false;
  Graph graph;
  note::RunBegan services; ///< Of each run. They name the job.
  std::unique_ptr<Supervisor> stages;
  /// Absent in a stager that is not the lead.
  std::optional<FolderAnchor> anchor;

  /// Finds every mistake that can be found before the application starts,
  /// and finishes what a job that was killed has left.
  static Expected<Job> begin(const Config &config);
  /// The run of an application that has outlived its stagers, if there is one.
  static std::optional<Job> resume(const Config &config);
  /// Call it after catchStopSignals().
  Status startStages();
  /// Fails if the output folder has been moved or removed, and says where the
  /// job's steps go instead.
  Status checkFolder() const;
  /// Whether the stagers have ended to make way for another launch.
  bool isRelaunched() const;
  /// Finishes the run, and begins the next with its stages.
  Status beginNextRun();
  /// Recovers any logs, lets the stages finish, and sums up.
  Expected<RunSummary> finish();

  uint64_t recoveredFiles = 0;

private:
  /// With `onlyEnded`, it leaves alone the launches that may be running.
  /// Returns the logs that are kept.
  Expected<std::vector<Path>> finishRuns(bool onlyEnded);
};

/// Blocks the signals that ask a job to stop, and `also`, and returns a
/// descriptor that reads them. Call it before starting any thread.
Expected<FileDescriptor> catchStopSignals(std::initializer_list<int> also = {});

} // namespace ds
