// Compressed datasets, in filters that any HDF5 reader can have. HDF5 would run
// its filters on one thread, so chunks are compressed here and written as is.
#pragma once

#include "runtime/format/Service.h"
#include "runtime/store/Hdf5.h"

namespace ds::hdf5 {

/// Lets this process make and read Zstandard datasets without a plugin.
void registerZstandard();

/// Writes one dataset of records, whole rows to a chunk.
class CompressedWriter {
public:
  CompressedWriter(const Field &field, uint64_t count, Compression compression);

  /// False if the dataset should be stored plainly: HDF5 has no empty chunks,
  /// and none of 4 GiB.
  bool applies() const;
  /// Sets the chunks and filters in a dataset's creation properties.
  void describe(hid_t properties) const;
  /// `pieces` are the dataset's records, in order.
  Status write(hid_t dataset, std::span<const ByteSpan> pieces) const;

private:
  Expected<Bytes> compressChunk(std::span<const ByteSpan> pieces,
                                uint64_t chunk) const;

  Field field;
  uint64_t count;
  Compression compression;
  uint64_t chunkRecords;
};

} // namespace ds::hdf5
