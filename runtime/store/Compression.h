// Compression, in filters that any HDF5 reader can have.
#pragma once

#include "runtime/model/Service.h"
#include "runtime/store/Hdf5.h"

namespace ds::hdf5 {

/// Lets this process make and read Zstandard datasets without a plugin.
void registerZstandard();

/// Sets the filters in the creation properties of a chunked dataset.
void setFilters(hid_t properties, Compression compression);

/// What those filters make of a chunk. Any thread may call it.
Expected<Bytes> compressChunk(ByteSpan chunk, size_t scalarBytes,
                              Compression compression);

} // namespace ds::hdf5
