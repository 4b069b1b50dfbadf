// What a worker does with a step, for each kind of stage.
#pragma once

#include "runtime/exec/ColumnSpill.h"
#include "runtime/pipeline/WorkItems.h"
#include "runtime/store/read/StepReader.h"

namespace ds {

struct Assignment {
  Task task;
  std::vector<InputFile> inputs;
  std::string carry;
  /// Its file, if a worker was killed before it could report that.
  std::optional<StoredStep> earlier;

  /// As publishTogether(), unless that has been done.
  Expected<WorkResult> store(std::vector<Block> blocks) const;
};

/// The report of a task that has published these.
WorkResult reportOf(std::vector<StoredStep> files);

/// Every member of a communicator has one, and all get the same failures.
class StageExecutor {
public:
  virtual ~StageExecutor() = default;
  virtual Expected<WorkResult> perform(const Assignment &work) = 0;
  /// After the last step.
  virtual Status finish() { return {}; }
};
using MadeExecutor = Expected<std::unique_ptr<StageExecutor>>;

MadeExecutor makeChain(const WorkerSetup &setup);
MadeExecutor makeJoin(const WorkerSetup &setup);
MadeExecutor makePlugin(const WorkerSetup &setup, const Communicator &comm);
MadeExecutor makeProgram(const WorkerSetup &setup);
MadeExecutor makeForward(const WorkerSetup &setup);

/// Reads a box of a field into fresh memory.
Expected<Bytes> loadField(const StepReader &reader, const InputField &field,
                          const Patch &box);

} // namespace ds
