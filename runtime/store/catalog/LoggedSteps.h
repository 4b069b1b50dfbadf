// The steps that logs hold, from their blocks' descriptions alone.
#pragma once

#include "runtime/journal/Log.h"
#include "runtime/store/catalog/Catalog.h"

namespace ds {

/// What logs hold of one step: a stream's raw input, or a service's output.
struct LoggedParts {
  struct Copy {
    Path log;
    uint64_t offset = 0;
    Block block; ///< With that one part, and no columns.
  };

  std::map<int32_t, Copy> byRank;
  int32_t ranks = 0;

  bool isWhole() const { return std::ssize(byRank) == ranks; }
};

struct LoggedSteps {
  std::map<StepFileName, LoggedParts> steps;
  std::vector<Error> unreadable;
};

/// Where launches overlap in steps, the first that is whole stands, or else the
/// fullest.
LoggedSteps findLoggedSteps(const std::vector<Path> &logs);

Expected<StepEntry> describeLoggedStep(const StepFileName &name,
                                       const LoggedParts &logged);

} // namespace ds
