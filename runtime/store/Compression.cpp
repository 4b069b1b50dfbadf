#include "runtime/store/Compression.h"

#include <algorithm>
#include <zlib.h>
#include <zstd.h>

namespace ds::hdf5 {
namespace {

/// As registered with The HDF Group: a chunk is one frame.
constexpr H5Z_filter_t zstandardFilter = 32015;
/// Low levels, since the stager has to keep up with the simulation.
constexpr unsigned deflateLevel = 1, zstandardLevel = 3;

/// It encodes too, since in a program that uses the read library it takes the
/// place of any plugin.
size_t runZstandard(unsigned flags, size_t settingCount,
                    const unsigned *settings, size_t givenBytes,
                    size_t *bufferBytes, void **buffer) {
  bool decodes = flags & H5Z_FLAG_REVERSE;
  uint64_t roomBytes = decodes ? ZSTD_getFrameContentSize(*buffer, givenBytes)
                               : ZSTD_compressBound(givenBytes);
  void *made = roomBytes > 0 && roomBytes <= UINT32_MAX
                   ? H5allocate_memory(roomBytes, false)
                   : nullptr;
  if (!made)
    return 0;
  size_t madeBytes =
      decodes
          ? ZSTD_decompress(made, roomBytes, *buffer, givenBytes)
          : ZSTD_compress(made, roomBytes, *buffer, givenBytes,
                          int(settingCount > 0 ? settings[0] : zstandardLevel));
  bool failed = ZSTD_isError(madeBytes);
  H5free_memory(failed ? made : std::exchange(*buffer, made));
  if (!failed)
    *bufferBytes = roomBytes;
  return failed ? 0 : madeBytes;
}

/// HDF5's shuffle: every scalar's first byte, then every second.
Bytes shuffle(ByteSpan chunk, size_t scalarBytes) {
  Bytes planes(chunk.size());
  size_t scalars = chunk.size() / scalarBytes;
  for (size_t plane = 0; plane < scalarBytes; ++plane)
    for (size_t i = 0; i < scalars; ++i)
      planes[plane * scalars + i] = chunk[i * scalarBytes + plane];
  return planes;
}

} // namespace

void registerZstandard() {
  static const H5Z_class2_t filter = {
      H5Z_CLASS_T_VERS, zstandardFilter, 1,       1,
      "Zstandard",      nullptr,         nullptr, runZstandard};
  H5Zregister(&filter);
}

void setFilters(hid_t properties, Compression compression) {
  if (compression == Compression::None)
    return;
  H5Pset_shuffle(properties);
  if (compression == Compression::Deflate)
    H5Pset_deflate(properties, deflateLevel);
  else
    H5Pset_filter(properties, zstandardFilter, H5Z_FLAG_MANDATORY, 1,
                  &zstandardLevel);
}

Expected<Bytes> compressChunk(ByteSpan chunk, size_t scalarBytes,
                              Compression compression) {
  uint64_t sizeBytes = chunk.size();
  Bytes plain = shuffle(chunk, scalarBytes);
  Bytes packed(std::max<size_t>(compressBound(sizeBytes),
                                ZSTD_compressBound(sizeBytes)));
  uLongf packedBytes = packed.size();
  bool failed = false;
  if (compression == Compression::Deflate) {
    failed = compress2(reinterpret_cast<Bytef *>(packed.data()), &packedBytes,
                       reinterpret_cast<const Bytef *>(plain.data()), sizeBytes,
                       deflateLevel) != Z_OK;
  } else {
    packedBytes = ZSTD_compress(packed.data(), packed.size(), plain.data(),
                                sizeBytes, zstandardLevel);
    failed = ZSTD_isError(packedBytes);
  }
  if (failed)
    return Error{"no memory is left to compress it"};
  packed.resize(packedBytes);
  return packed;
}

} // namespace ds::hdf5
