// Follows a run for `ds run --strict`, which stops at its first failure.
#pragma once

#include "runtime/pipeline/StageFolder.h"

namespace ds {

class FailureWatch {
public:
  explicit FailureWatch(StageFolder folder) : folder(std::move(folder)) {}

  /// Fails once a service or a stage has a step that it could not store whole.
  Status check();

private:
  Status checkStages() const;

  StageFolder folder;
  uint64_t journalOffset = 0;
};

} // namespace ds
