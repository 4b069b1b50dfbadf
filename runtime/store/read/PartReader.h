// Reads a virtual dataset with more parts than this process may have open.
// HDF5 would give the rest as holes, and say nothing.
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/read/InputFile.h"

namespace ds {

/// Whether all of the file's parts can be open at once.
bool canOpenAllParts(const InputFile &file);

/// Reads `box`, which has every dimension of the dataset, a few parts at a
/// time. No dataset of the file may be open.
Status readPartByPart(hid_t file, const InputField &field, const Patch &box,
                      std::byte *to);

} // namespace ds
