// Makes fields of the datasets in a group.
#pragma once

#include "runtime/store/read/InputAttributes.h"

namespace ds {

/// Fills in the input's `fields`, but for the patches of records that have no
/// table of them, and adds to `skipped` and `attributes`.
Status describeFields(hid_t file, const InputOptions &options, InputFile &input,
                      InputAttributes &attributes);

/// Fails if HDF5 lacks one of the dataset's filters.
Status checkFilters(hid_t dataset, const std::string &name);
/// The fields of a group must all have the same records.
Status checkGroups(const InputFile &input);

/// For a message: that a group has no fields, and which below it have.
std::string describeGroups(const Path &path, const std::string &group);

} // namespace ds
