// Finds the steps in what `ds apply` was given: files, logs and folders.
#pragma once

#include "runtime/store/catalog/LoggedSteps.h"

namespace ds {

struct InputStep {
  int64_t step = 0;
  std::variant<InputFile, LoggedParts> source;

  /// The file, or the first of the logs.
  const Path &path() const;
  uint64_t sizeBytes() const;
  /// Changes if the data does.
  uint64_t fingerprint() const;
};

struct InputRequest {
  std::vector<Path> paths;
  /// The stream or service to take from logs and output folders. It may be
  /// empty if they hold only one.
  std::string name;
  InputOptions options;
  /// Serves for an empty `name`, if they hold it.
  std::string preferredName;
};

/// In order of their steps. What is left out is added to `warnings`.
Expected<std::vector<InputStep>> findInputs(const InputRequest &request,
                                            std::vector<std::string> &warnings);

} // namespace ds
