// A run's metrics, as JSON Lines. docs/watching.md gives the members.
#pragma once

#include "runtime/journal/OutputFolder.h"

#include <functional>
#include <nlohmann/json_fwd.hpp>

namespace ds {

using Json = nlohmann::ordered_json;

inline constexpr int metricsFormatVersion = 1;

Path metricsPath(const OutputFolder &output, const std::string &run);

/// An object that has its `format` and `kind`.
Json beginMetrics(const char *kind);

/// One line of ASCII, without its end. What is not UTF-8 becomes U+FFFD.
std::string toLine(const Json &value);

class MetricsWriter {
public:
  explicit MetricsWriter(Path path) : path(std::move(path)) {}

  /// Adds all of `lines`, or none.
  Status append(std::string_view lines);

private:
  Path path;
  FileDescriptor file;
  uint64_t sizeBytes = 0;
};

/// These pass over lines that are damaged, unfinished or of another format.
/// With no file, there are no lines.
void readMetrics(const Path &path, const char *kind,
                 const std::function<void(Json)> &visit);
/// Null if there is none. It reads from the end.
Json readLastMetrics(const Path &path, const char *kind);

} // namespace ds
