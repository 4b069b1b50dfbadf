// Finds the steps in a file of any format that we read.
#pragma once

#include "runtime/store/read/InputFile.h"

namespace ds {

/// In the file's order. What is left out of a step is in its `skipped`, and any
/// step that is left out is in `warnings`.
Expected<std::vector<InputFile>>
importSteps(const Path &path, const InputOptions &options,
            std::vector<std::string> &warnings);
/// The last of them that has any data, to stand for the file.
Expected<InputFile> importSample(const Path &path);

/// The files in a folder that are openPMD, H5MD, netCDF or dumps; or those that
/// a name with openPMD's `%T` stands for. Numbers in names are in their order.
std::vector<Path> findForeignFiles(const Path &folderOrPattern);

} // namespace ds
