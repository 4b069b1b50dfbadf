// Turns one run's logs into step files. Recovery.h says which runs, and when.
#pragma once

#include "runtime/journal/RunHistory.h"
#include "runtime/offline/Recovery.h"

namespace ds {

/// Gives the lead the number of files written.
uint64_t recoverRun(const OutputFolder &output, RunHistory history,
                    CompileWorker &compiler, const RecoveryOptions &options,
                    const Communicator &comm);

} // namespace ds
