// Logs of taps that no stager admitted to a run.
#pragma once

#include "runtime/exec/CompileWorker.h"
#include "runtime/journal/Notes.h"
#include "runtime/journal/OutputFolder.h"

namespace ds {

/// Gives each launch's logs a run, with the services of their `ds run`, or else
/// of `instead`, or else of the ds.toml that they recorded. Logs that might be
/// of different launches are never put together: they stay where they are, with
/// an error. `onlyEnded` is as in RecoveryOptions.
void claimLogs(const OutputFolder &output, CompileWorker &compiler,
               const std::optional<note::RunBegan> &instead, bool onlyEnded);

} // namespace ds
