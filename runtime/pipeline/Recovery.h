// Turns logs into step files. The caller holds the output folder's lock.
#pragma once

#include "runtime/format/OutputFolder.h"
#include "runtime/pipeline/CompileWorker.h"

namespace ds {

struct RecoveryResult {
  uint64_t filesWritten = 0;
  /// Logs that hold something that is in no complete step file.
  std::vector<Path> keptLogs;

  RecoveryResult &operator+=(const RecoveryResult &other);
};

/// Finishes each logged block as its run would have, and deletes the logs that
/// are then of no more use. Prints what goes wrong. Safe to repeat.
RecoveryResult recoverRun(const OutputFolder &output, const std::string &run,
                          CompileWorker &compiler);

enum class Retry : bool { No, Yes };

/// Recovers every run, and the logs of taps that had none. Without `retry`,
/// logs that an earlier recovery kept are only listed.
RecoveryResult recoverFolder(const OutputFolder &output,
                             CompileWorker &compiler, Retry retry);

} // namespace ds
