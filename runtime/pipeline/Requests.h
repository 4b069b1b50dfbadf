// Commands to a running manager. They go by files, so they need no port and
// outlast a manager that is being started again.
#pragma once

#include "runtime/pipeline/StageFolder.h"

namespace ds {

struct StageRequest {
  enum class Kind : uint8_t { Scale, Unpin, Pause, Resume, Last = Resume };

  Kind kind = Kind::Scale;
  std::string stage;
  uint32_t workers = 0;
  std::string donor; ///< Gives what the spares lack; may be empty.
  DS_WIRE(kind, stage, workers, donor)
};

/// The stages of the job that is writing to a folder.
struct LiveStages {
  StageFolder folder;
  Graph graph;

  /// Absent if there is no such job, or it has none.
  static std::optional<LiveStages> find(const OutputFolder &output);
  /// Returns what the manager did, in words.
  Expected<std::string> ask(const StageRequest &request) const;
};

/// `handle` must have made its change durable when it returns.
void answerRequests(
    const StageFolder &folder,
    const std::function<Expected<std::string>(const StageRequest &)> &handle);

} // namespace ds
