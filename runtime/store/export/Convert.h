// Writes an output folder's steps in other tools' formats.
#pragma once

#include "runtime/journal/OutputFolder.h"

#include <functional>

namespace ds {

enum class ForeignFormat : uint8_t { VtkHdf, OpenPmd, NetCdf };

inline const std::vector<std::string> foreignFormatNames = {"vtkhdf", "openpmd",
                                                            "netcdf"};

struct ConvertRequest {
  OutputFolder input;
  ForeignFormat format = ForeignFormat::VtkHdf;
  Path output;         ///< Gets a folder for each service.
  std::string service; ///< Empty for all.
  std::vector<std::string> positionFields;
  std::function<void(uint64_t doneBytes, uint64_t totalBytes)> onProgress;
};

struct ConvertResult {
  uint64_t written = 0, alreadyDone = 0;
  std::vector<std::string> warnings;
  std::vector<Error> failures; ///< Of single steps; the others go on.
};

/// Safe to repeat. A file appears whole or not at all, and replaces only one
/// that was made from the same step while that was incomplete.
Expected<ConvertResult> convertFolder(const ConvertRequest &request);

} // namespace ds
