// Logs of taps that had neither `ds run` nor a stager to name their run.
#pragma once

#include "runtime/format/Notes.h"
#include "runtime/format/OutputFolder.h"
#include "runtime/pipeline/CompileWorker.h"

namespace ds {

/// Makes a run of each launch's logs, with the services of the ds.toml that
/// they recorded, or else of `instead`. Logs that might be of different
/// launches are never put together: they stay where they are, with an error.
void claimLogs(const OutputFolder &output, CompileWorker &compiler,
               const std::optional<note::RunBegan> &instead);

} // namespace ds
