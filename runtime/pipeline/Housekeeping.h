// What the manager does to the output folder as steps move through the stages.
#pragma once

#include "runtime/journal/Log.h"
#include "runtime/pipeline/StageState.h"
#include "runtime/pipeline/WorkItems.h"

namespace ds {

class Housekeeper {
public:
  Housekeeper(const StageFolder &folder, const Graph &graph, const Flow &flow)
      : folder(folder), graph(graph), flow(flow),
        index(folder.output.stageIndex()) {}

  /// Indexes a stage's new files, and deletes what `keep_last` lets go.
  void takeIn(const Stage &stage, const WorkResult &report);
  /// Deletes a file that is not to be stored.
  void release(const StageStep &file) const;
  /// Writes beside each of the task's inputs what is still owed on it.
  void mark(const Stage &stage, int64_t step);
  /// The same, but only where there is a mark already.
  void updateMarks(const Stage &stage, int64_t step);
  /// Once no worker is left.
  void tidyUp() const;

private:
  Path markOf(const std::string &service, int64_t step) const {
    return folder.output.stepFile(service, step).replace_extension("owed");
  }
  void mark(const StageInput &input, int64_t step);
  /// None of this is needed for the steps to be safe, so only the first failure
  /// is told.
  void warnUnless(const Status &done);

  const StageFolder &folder;
  const Graph &graph;
  const Flow &flow;
  LogWriter index;
  std::map<std::string, int64_t> newestSteps;
  bool hasWarned = false;
};

} // namespace ds
