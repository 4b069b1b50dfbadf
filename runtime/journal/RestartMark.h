#pragma once

#include "runtime/journal/OutputFolder.h"

#include <unistd.h>

namespace ds {

/// A run is a restart if it has this folder, where it notes what it takes over.
inline Path takeoversFolder(const OutputFolder &output,
                            const std::string &run) {
  return output.runFolder(run) / "restart";
}

inline bool hasRestartMark(const OutputFolder &output, const std::string &run) {
  return access(takeoversFolder(output, run).c_str(), F_OK) == 0;
}

/// A restart is abandoned when a later launch goes on from a checkpoint that
/// it had gone back behind. It then counts as if it had written no step.
inline Path abandonedMark(const OutputFolder &output, const std::string &run) {
  return takeoversFolder(output, run) / "abandoned";
}

inline bool isAbandoned(const OutputFolder &output, const std::string &run) {
  return access(abandonedMark(output, run).c_str(), F_OK) == 0;
}

} // namespace ds
