// `ds apply`: a chain of operators on stored data.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/format/Notes.h"

namespace ds {

struct ApplyRequest {
  /// If it has no name, it takes its last operator's.
  ServiceConfig service;
  std::vector<Path> inputs;
  Path output;
};

/// Returns what was written for each step. Mistakes that can be found without
/// reading records are found before any file is written.
Expected<std::vector<note::Published>>
applyToFiles(const ApplyRequest &request);

} // namespace ds
