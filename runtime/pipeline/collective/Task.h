// One step of one stage, as a communicator of workers sees it.
#pragma once

#include "runtime/mpi/Communicator.h"
#include "runtime/store/read/InputFile.h"
#include "runtime/store/write/StepWriter.h"

namespace ds {

/// Every member has the same, but for its place in the communicator.
struct Task {
  const Communicator &comm;
  OutputFolder output;
  std::string run;
  /// Has no operators. It gives the file's name, `sync` and compression.
  ServiceRef service;
  int64_t step = 0;
  /// What each member may hold; more goes to files in `output.state()`.
  uint64_t memoryBytes = 0;
  std::vector<AuxiliaryDataset> auxiliaries; ///< For each file that it writes.
  /// Those that its input lacks. Only a communicator of one may have any.
  std::vector<int32_t> missingRanks;
  std::string group; ///< If its input has been narrowed to one.
};

/// What a task has published, its service's own file last. Only the lead gets
/// the files; every member gets the same failure.
using TaskResult = Expected<std::vector<StoredStep>>;

/// The task's file, if a worker was killed before it could report that. Every
/// member calls it, and gets the lead's answer.
std::optional<StoredStep> findPublished(const Task &task);

/// Every member calls it with its blocks, if it has any. Their ranks rise, also
/// from member to member, and each has one raw part, with its checksums. The
/// file's attributes are theirs. Only the lead's result describes the file.
Expected<StoredStep> publishTogether(const Task &task,
                                     std::vector<Block> blocks);

} // namespace ds
