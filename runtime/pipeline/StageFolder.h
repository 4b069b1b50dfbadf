// Where a run keeps the state of its stages; docs/formats.md describes it.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/plan/Graph.h"

namespace ds {

struct StageFolder {
  OutputFolder output;
  std::string run;

  Path root() const { return output.stagesFolder(run); }
  /// The graph that the manager runs, which `ds recover -c` may have mended.
  Path graph() const { return root() / "graph"; }
  Path ledger() const { return root() / "ledger.jsonl"; }
  Path status() const { return root() / "status.json"; }
  /// There once a manager has had the time to finish.
  Path drainedMark() const { return root() / "drained"; }
  Path requests() const { return root() / "requests"; }
  Path managerLock() const { return root() / "manager.lock"; }
  /// A worker locks one byte of it for the step that it is on.
  Path stepLocks(const std::string &stage) const {
    return root() / "locks" / stage;
  }
  /// Has a folder for each run of a program.
  Path sandboxes() const { return root() / "work"; }

  /// Makes the folder, too.
  Status writeGraph(const Graph &wanted) const;
  Expected<Graph> readGraph() const;
};

/// Holds one byte of a file, once nobody else does. File systems without locks
/// go without.
Expected<FileDescriptor> awaitLock(const Path &path, int64_t byte);

} // namespace ds
