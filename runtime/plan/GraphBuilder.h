// Checks a configuration's stages, and fuses those that can run as one.
#pragma once

#include "runtime/exec/CompileWorker.h"
#include "runtime/plan/Graph.h"

namespace ds {

/// `staged` has the checked service of each of the pipeline's stages. Chains
/// that are fused into services of a stream replace those in `services`.
Expected<Graph> buildGraph(const Config &config, std::vector<Service> staged,
                           std::vector<Service> &services,
                           CompileWorker &compiler);

} // namespace ds
