// Finds the steps in a file of any format that we read.
#pragma once

#include "runtime/store/read/InputFile.h"

namespace ds {

/// In the file's order, and at least one. What is left out of the whole file is
/// in the first one's `skipped`.
Expected<std::vector<InputFile>> importSteps(const Path &path,
                                             const InputOptions &options = {});
/// The last of them that has any data, to stand for the file.
Expected<InputFile> importSample(const Path &path);

/// The files in a folder that are openPMD, H5MD, netCDF or dumps; or those that
/// a name with openPMD's `%T` stands for. Numbers in names are in their order.
std::vector<Path> findForeignFiles(const Path &folderOrPattern);

} // namespace ds
