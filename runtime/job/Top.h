#pragma once

#include "runtime/format/Clock.h"
#include "runtime/format/OutputFolder.h"

namespace ds {

/// Shows a job's status until the job ends or the user has had enough: redrawn
/// on a terminal, and otherwise one after another. Fails if no job is running.
Status watchJob(const OutputFolder &output, Milliseconds interval);

} // namespace ds
