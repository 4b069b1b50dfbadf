// Makes fields of the datasets in a group. Private to InputFile.
#pragma once

#include "runtime/store/read/InputAttributes.h"

namespace ds {

/// Fills in the input's `fields`, but for the patches of records that have no
/// table of them, and adds to `skipped` and `attributes`.
Status describeFields(hid_t file, const InputOptions &options, InputFile &input,
                      InputAttributes &attributes);

} // namespace ds
