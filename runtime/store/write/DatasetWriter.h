// Writes a field's dataset. The ranks' patches are joined a tile at a time, so
// the file is written in long runs however finely they divide it.
#pragma once

#include "runtime/store/Checksums.h"
#include "runtime/store/write/Codecs.h"

namespace ds {

/// In the order of their layout.
using Checksums = std::vector<uint64_t>;

Expected<Checksums> writeFieldDataset(hid_t parent, const AssembledField &field,
                                      const ChosenCodec &codec);
/// The boxes of those checksums.
std::vector<Patch> checksumBoxes(const StoredField &field,
                                 const ChosenCodec &codec);

using RunWriter = std::function<Status(uint64_t offsetBytes, ByteSpan cells)>;
/// For a contiguous dataset of which others write the rest: gives `write` the
/// cells that the patches have, and no others.
Expected<Checksums> writeFieldInPlace(const AssembledField &field,
                                      const RunWriter &write);
std::vector<Patch> checksumBoxesInPlace(const StoredField &field);

/// Moves a field's patches to the smallest box around them, which it returns.
Patch crop(StoredField &field);

} // namespace ds
