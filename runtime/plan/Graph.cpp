#include "runtime/plan/Graph.h"

#include "runtime/support/Lists.h"

#include <algorithm>
#include <set>

namespace ds {

std::vector<std::string> Stage::upstream() const {
  std::vector<std::string> names = watched;
  for (const StageInput &input : inputs)
    names.push_back(input.producer);
  return names;
}

Expected<Graph> Graph::decoded(ByteSpan bytes) {
  Expected<Graph> graph = decode<Graph>(bytes, "pipeline");
  if (graph)
    for (Stage &stage : graph->stages)
      if (const auto *deposit = std::get_if<Deposit>(&stage.action)) {
        stage.service.program.reduction = {*deposit};
        stage.action = action::Chain();
        stage.container.isMpi = false;
      }
  return graph;
}

Expected<Graph> Graph::of(const note::RunBegan &run) {
  return run.graph.empty() ? Graph() : decoded(run.graph);
}

const Stage *Graph::find(std::string_view name) const {
  auto found = std::ranges::find(stages, name, &Stage::name);
  return found == stages.end() ? nullptr : &*found;
}

bool Graph::isStored(const std::string &name) const {
  return std::ranges::count(unstored, name) == 0;
}

bool Graph::dependsOn(const Stage &stage, const std::string &other) const {
  std::set<std::string> seen;
  for (std::vector<std::string> open = stage.upstream(); !open.empty();) {
    std::string name = std::move(open.back());
    open.pop_back();
    if (const Stage *next = seen.insert(name).second ? find(name) : nullptr)
      appendAll(open, next->upstream());
  }
  return seen.contains(other);
}

} // namespace ds
