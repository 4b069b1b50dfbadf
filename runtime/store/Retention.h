#pragma once

#include "runtime/format/OutputFolder.h"

namespace ds {

/// Deletes a service's complete step files up to `step`, except for the newest
/// `keepLast` of them. A step does not count against an older one that has a
/// field that it lacks, or cells of a grid. Later steps, which a restart leaves
/// behind, do not count: they must not cost the run its own checkpoints.
Status retireOldSteps(const OutputFolder &output, const std::string &service,
                      int64_t step, uint32_t keepLast);

} // namespace ds
