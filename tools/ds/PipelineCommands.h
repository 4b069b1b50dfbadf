// The commands of `ds` for pipelines.
#pragma once

#include "runtime/model/Reconfiguration.h"
#include "tools/ds/Commands.h"

namespace ds {

struct GraphCommand {
  std::string output, config;
  bool dot = false;

  int run() const;
};

struct ScaleCommand {
  std::string output, stage, workers, donor;

  int run() const;
};

/// Carries out a change to a service that runs in workers, or refuses it, and
/// returns the exit status. Any other is left to the stagers, and is given the
/// name that they know the service by.
std::optional<int> steerStage(const std::string &output,
                              Reconfiguration &reconfiguration);

} // namespace ds
