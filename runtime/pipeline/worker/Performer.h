// What a worker does with a step, for each kind of stage.
#pragma once

#include "runtime/exec/Spool.h"
#include "runtime/pipeline/Orders.h"
#include "runtime/store/read/FieldReader.h"

namespace ds {

struct Assignment {
  Task task;
  std::vector<InputFile> inputs;
  std::string carry;
  /// Its file, if a worker was killed before it could report that.
  std::optional<StoredStep> earlier;

  /// As publishTogether(), unless that has been done.
  Expected<WorkReport> store(std::vector<Block> blocks) const;
};

/// The report of a task that has published these.
WorkReport reportOf(std::vector<StoredStep> files);

/// Every member of a team has one, and all get the same failures.
class Performer {
public:
  virtual ~Performer() = default;
  virtual Expected<WorkReport> perform(const Assignment &work) = 0;
};
using MadePerformer = Expected<std::unique_ptr<Performer>>;

MadePerformer makeChain(const WorkerSetup &setup);
MadePerformer makeJoin(const WorkerSetup &setup);
MadePerformer makePlugin(const WorkerSetup &setup, const Team &team);
MadePerformer makeProgram(const WorkerSetup &setup);
MadePerformer makeForward(const WorkerSetup &setup);

/// Reads a box of a field into fresh memory.
Expected<Bytes> loadField(const FieldReader &reader, const InputField &field,
                          const Patch &box);

} // namespace ds
