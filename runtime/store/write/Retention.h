// `keep_last`.
#pragma once

#include "runtime/journal/OutputFolder.h"

namespace ds {

/// Call it before `run` writes a step. A run that goes back behind an earlier
/// one's steps, and is no restart, may have been started by mistake, and so
/// never deletes them.
Status spareOverlappedSteps(const OutputFolder &output, const std::string &run,
                            const std::string &service, int64_t step);

/// Deletes a service's complete step files, except for the newest `keepLast`. A
/// step does not count against an older one that has a field that it lacks, or
/// cells of a grid. Other runs' steps past `step` do not count: they must not
/// cost `run` its own checkpoints.
Status retireOldSteps(const OutputFolder &output, const std::string &run,
                      const std::string &service, int64_t step,
                      uint32_t keepLast);

} // namespace ds
