// The process that runs a run's stages. It keeps nothing that the next one
// needs, so it may be killed at any point.
#pragma once

#include "runtime/pipeline/StageFolder.h"

namespace ds {

/// Written to its lifeline once the journal is whole.
inline constexpr char drainOrder = 'd';

/// Follows the journal until told to drain, and returns once all that can be
/// done has been. If `lifeline` closes, it only marks what is owed.
Status manageStages(const StageFolder &folder, int lifeline);

} // namespace ds
