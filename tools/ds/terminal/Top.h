#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/support/Clock.h"

namespace ds {

/// Shows a job's status until the job ends or the user has had enough: redrawn
/// on a terminal, and otherwise one after another. Fails if no job is running.
Status watchJob(const OutputFolder &output, Milliseconds interval);

} // namespace ds
