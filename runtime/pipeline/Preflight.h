// Finds the mistakes in a pipeline that only its files can show.
#pragma once

#include "runtime/plan/Graph.h"

namespace ds {

/// Tries each plugin and its options in a worker, and looks for each program.
Status checkStages(const Graph &graph, const Path &output);

/// That of the staging area to forward to, which must not be `own`.
Expected<Config> configOf(const action::Forward &forward, const Path &own);

} // namespace ds
