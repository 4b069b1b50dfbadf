// Writes a field's dataset. The ranks' patches are joined a tile at a time, so
// the file is written in long runs however finely they divide it.
#pragma once

#include "runtime/store/Assembly.h"
#include "runtime/store/Hdf5.h"

namespace ds {

Status writeFieldDataset(hid_t parent, const AssembledField &field,
                         Compression compression);

} // namespace ds
