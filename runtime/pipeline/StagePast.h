// What a run's stages go on from, by the ledgers of the runs before it.
#pragma once

#include "runtime/pipeline/Flow.h"
#include "runtime/pipeline/StageFolder.h"

namespace ds {

struct StagePast {
  Flow::Past flow;
  std::map<int64_t, std::string> carries; ///< What each step left for the next.
};

/// By stage. One that has been edited keeps only its count of steps.
std::map<std::string, StagePast> readStagePasts(const StageFolder &folder,
                                                const Graph &graph);

} // namespace ds
