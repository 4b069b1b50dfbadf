// `ds run`: a staging area around a command.
#pragma once

#include "runtime/config/Config.h"

namespace ds {

struct JobOptions {
  bool isStrict = false; ///< The first step that is not whole ends the command.
  bool isVerbose = false;
};

/// Returns the command's exit status, or 1 if that was 0 and a step is not
/// whole. An error means that the command was never started.
Expected<int> runJob(const Config &config,
                     const std::vector<std::string> &command,
                     JobOptions options);

} // namespace ds
