// Turns logs into step files. The communicator's lead holds the output folder's
// lock.
#pragma once

#include "runtime/exec/CompileWorker.h"
#include "runtime/journal/Notes.h"
#include "runtime/journal/OutputFolder.h"
#include "runtime/mpi/Communicator.h"

namespace ds {

struct RecoveryResult {
  uint64_t filesWritten = 0;
  /// Logs that hold something that is in no complete step file.
  std::vector<Path> keptLogs;
};

struct RecoveryOptions {
  /// Also try what a stager or an earlier recovery has already failed on.
  bool retry = false;
  /// Corrected services, which take the place of a run's own of the same name.
  std::optional<note::RunBegan> corrected;
  /// Make a restart of the newest run that has logs.
  bool restart = false;
  bool claims = true; ///< Gives the logs that belong to no run one.
  /// Passes over the launches that have ranks running, or perhaps yet to start.
  bool onlyEnded = false;
  std::string lastRun; ///< If given, later runs are left for another call.
  /// The runs from this one on are gone through again, if a later one has been
  /// recovered: that may have redone what their logs were kept for.
  std::string job;
};

/// Finishes each logged block as its run would have, and deletes the logs that
/// are then of no more use. Prints what goes wrong. Safe to repeat. A
/// communicator deals out the steps, and only its lead gets the result.
RecoveryResult recoverFolder(const OutputFolder &output,
                             CompileWorker &compiler,
                             const RecoveryOptions &options,
                             const Communicator &comm = {});

} // namespace ds
