// The readers of other programs' formats, and what they share. Private to
// Import.cpp.
#pragma once

#include "runtime/store/read/InputAttributes.h"

namespace ds {

using ImportedSteps = Expected<std::vector<InputFile>>;

ImportedSteps importOpenPmd(hid_t file);
ImportedSteps importH5md(hid_t file);
ImportedSteps importNetCdf(const Path &path, const InputOptions &options);
ImportedSteps importLammpsDump(const Path &path,
                               std::vector<std::string> &notes);

bool isLammpsDump(const Path &path);

/// All of one rank. Records lose their last dimension to the components, if
/// they have two.
InputField importedField(Field field, Shape shape,
                         std::optional<std::string> recordsOf);

/// Adds a dataset of numbers to `step`, as a grid or as a group's records, or
/// notes why it is left out. `frame` is its index along the first dimension, if
/// that counts steps. Returns whether it was added.
Expected<bool> importDataset(hid_t file, const std::string &path,
                             const std::string &name,
                             std::optional<std::string> recordsOf,
                             InputFile &step,
                             std::optional<int64_t> frame = {});

} // namespace ds
