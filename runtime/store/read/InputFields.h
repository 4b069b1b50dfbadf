// Makes fields of the datasets in a group. Private to InputFile.
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/read/InputFile.h"

namespace ds {

/// Fills in the input's `fields`, but for the patches of records, and adds to
/// `skipped`. Returns the number of records.
Expected<uint64_t> describeFields(hid_t file, const InputOptions &options,
                                  InputFile &input);

} // namespace ds
