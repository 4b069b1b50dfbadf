// `ds run`: a staging area around a command.
#pragma once

#include "runtime/config/Config.h"

namespace ds {

/// Returns the command's exit status, or 1 if that was 0 and a step is not
/// whole. An error means that the command was never started. With
/// `isStrict`, the first such step ends the command.
Expected<int> runJob(const Config &config,
                     const std::vector<std::string> &command, bool isStrict);

} // namespace ds
