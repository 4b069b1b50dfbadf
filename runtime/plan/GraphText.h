// Draws a run's streams, services and stages.
#pragma once

#include "runtime/plan/Graph.h"

namespace ds {

/// What the stage does, in a line: "sort by id".
std::string describeAction(const Stage &stage);

/// A tree for each stream.
std::string drawGraph(const std::vector<Service> &services, const Graph &graph);
/// For Graphviz.
std::string drawGraphAsDot(const std::vector<Service> &services,
                           const Graph &graph);

} // namespace ds
