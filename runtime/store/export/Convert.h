// Writes an output folder's steps in other tools' formats.
#pragma once

#include "runtime/journal/OutputFolder.h"

#include <functional>

namespace ds {

enum class ForeignFormat : uint8_t {
  VtkHdf,
  OpenPmd,
  NetCdf,
  H5md,
  LammpsDump
};

inline const std::vector<std::string> foreignFormatNames = {
    "vtkhdf", "openpmd", "netcdf", "h5md", "lammps-dump"};

struct ConvertRequest {
  OutputFolder input;
  ForeignFormat format = ForeignFormat::VtkHdf;
  Path output;         ///< Gets a folder for each service, or a file.
  std::string service; ///< Empty for all.
  std::vector<std::string> positionFields;
  std::function<void(uint64_t doneBytes, uint64_t totalBytes)> onProgress;
  bool makesSeries = false; ///< One file for all of a service's steps.
};

struct ConvertResult {
  uint64_t written = 0, alreadyDone = 0;
  std::vector<std::string> warnings;
  std::vector<Error> failures; ///< Of single steps; the others go on.
};

/// Safe to repeat. A file appears whole or not at all, and replaces only one
/// that was made from fewer of the same steps, or while one was incomplete.
Expected<ConvertResult> convertFolder(const ConvertRequest &request);

} // namespace ds
