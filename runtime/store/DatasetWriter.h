// Writes a field's dataset. The ranks' patches are joined a tile at a time, so
// the file is written in long runs however finely they divide it.
#pragma once

#include "runtime/store/Assembly.h"
#include "runtime/store/Hdf5.h"

namespace ds {

Status writeFieldDataset(hid_t parent, const AssembledField &field,
                         Compression compression);

using RunWriter = std::function<Status(uint64_t offsetBytes, ByteSpan cells)>;
/// For a contiguous dataset of which others write the rest: gives `write` the
/// cells that the patches have, and no others.
Status writeFieldInPlace(const AssembledField &field, const RunWriter &write);

/// What a cell that no rank has reads as: NaN, or for integers 0.
Bytes holeValue(ScalarType type);

} // namespace ds
