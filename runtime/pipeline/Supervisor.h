// Starts the manager of a run's stages, and another if it dies.
#pragma once

#include "runtime/pipeline/StageFolder.h"
#include "runtime/support/ChildProcess.h"

#include <mutex>
#include <thread>

namespace ds {

/// Hold the output folder's lock. The manager ends when this goes, or when this
/// process does.
class Supervisor {
public:
  /// Null if the run has no stages.
  static Expected<std::unique_ptr<Supervisor>> start(const StageFolder &folder,
                                                     const Graph &graph);
  explicit Supervisor(StageFolder folder) : folder(std::move(folder)) {}
  ~Supervisor();

  /// Once the journal is whole. Returns when the stages have done what they
  /// can.
  void drain();

private:
  Status launch();
  void keep();

  const StageFolder folder;
  std::mutex mutex;
  ChildProcess process;
  FileDescriptor lifeline;
  bool isDraining = false, isAbandoned = false, isOver = false;
  std::thread keeper;
};

/// Does what the stages of any run still owe. Those of `corrected` take the
/// place of a run's own of the same name, and its launcher is used. With
/// `restarts`, earlier runs' files give way to the newest's.
Status recoverStages(const OutputFolder &output,
                     const std::optional<note::RunBegan> &corrected,
                     bool restarts,
                     const std::function<void(const StageFolder &)> &onDone);

/// Lets the stages finish in each run that was killed, or that recovery has
/// made of a launch's logs. What is owed by a stage that is offline, or has
/// failed, is left for recoverStages(). The workers are started by the launcher
/// of `pool`. Runs after `lastRun`, if one is given, are left alone.
Status finishInterruptedStages(const OutputFolder &output, const Pool &pool,
                               const std::string &lastRun = {});

} // namespace ds
