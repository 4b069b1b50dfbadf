#include "runtime/store/Compression.h"

#include <algorithm>
#include <deque>
#include <future>
#include <sched.h>
#include <zlib.h>
#include <zstd.h>

namespace ds::hdf5 {
namespace {

/// As registered with The HDF Group: a chunk is one frame.
constexpr H5Z_filter_t zstandardFilter = 32015;
/// Low levels, since the stager has to keep up with the simulation.
constexpr unsigned deflateLevel = 1, zstandardLevel = 3;
/// What fits HDF5's default chunk cache.
constexpr uint64_t chunkBytes = 1 << 20;
constexpr uint64_t maxRecordBytes = 1 << 30;
constexpr int maxThreads = 16;

size_t decodeZstandard(unsigned flags, size_t, const unsigned *,
                       size_t storedBytes, size_t *bufferBytes, void **buffer) {
  uint64_t sizeBytes = ZSTD_getFrameContentSize(*buffer, storedBytes);
  if (!(flags & H5Z_FLAG_REVERSE) || sizeBytes == 0 || sizeBytes > UINT32_MAX)
    return 0;
  void *plain = H5allocate_memory(sizeBytes, false);
  bool decoded = plain && ZSTD_decompress(plain, sizeBytes, *buffer,
                                          storedBytes) == sizeBytes;
  H5free_memory(decoded ? std::exchange(*buffer, plain) : plain);
  if (decoded)
    *bufferBytes = sizeBytes;
  return decoded ? sizeBytes : 0;
}

size_t usableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0
             ? std::min(CPU_COUNT(&cores), maxThreads)
             : 1;
}

/// HDF5's shuffle, of `sizeBytes` from `offset` in the pieces laid end to end:
/// every scalar's first byte, then every second. Past their end are zeros.
Bytes shuffle(std::span<const ByteSpan> pieces, uint64_t offset,
              uint64_t sizeBytes, size_t scalarBytes) {
  Bytes planes(sizeBytes);
  size_t planeBytes = sizeBytes / scalarBytes, filled = 0;
  for (ByteSpan piece : pieces) {
    uint64_t skipBytes = std::min<uint64_t>(offset, piece.size());
    offset -= skipBytes;
    size_t scalars =
        std::min((piece.size() - skipBytes) / scalarBytes, planeBytes - filled);
    for (size_t plane = 0; plane < scalarBytes; ++plane)
      for (size_t i = 0; i < scalars; ++i)
        planes[plane * planeBytes + filled + i] =
            piece[skipBytes + i * scalarBytes + plane];
    filled += scalars;
  }
  return planes;
}

} // namespace

void registerZstandard() {
  static const H5Z_class2_t filter = {
      H5Z_CLASS_T_VERS, zstandardFilter, 1,       1,
      "Zstandard",      nullptr,         nullptr, decodeZstandard};
  H5Zregister(&filter);
}

CompressedWriter::CompressedWriter(const Field &field, uint64_t count,
                                   Compression compression)
    : field(field), count(count), compression(compression),
      chunkRecords(std::min(
          std::max<uint64_t>(chunkBytes / field.recordBytes(), 1), count)) {}

bool CompressedWriter::applies() const {
  return compression != Compression::None && count > 0 &&
         field.recordBytes() <= maxRecordBytes;
}

void CompressedWriter::describe(hid_t properties) const {
  const hsize_t shape[] = {chunkRecords, field.components};
  H5Pset_chunk(properties, field.components == 1 ? 1 : 2, shape);
  H5Pset_shuffle(properties);
  if (compression == Compression::Deflate)
    H5Pset_deflate(properties, deflateLevel);
  else
    H5Pset_filter(properties, zstandardFilter, H5Z_FLAG_MANDATORY, 1,
                  &zstandardLevel);
}

Expected<Bytes>
CompressedWriter::compressChunk(std::span<const ByteSpan> pieces,
                                uint64_t chunk) const {
  uint64_t sizeBytes = chunkRecords * field.recordBytes();
  Bytes plain =
      shuffle(pieces, chunk * sizeBytes, sizeBytes, sizeOf(field.type));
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

Status CompressedWriter::write(hid_t dataset,
                               std::span<const ByteSpan> pieces) const {
  uint64_t chunks = (count + chunkRecords - 1) / chunkRecords, started = 0;
  size_t threads = usableCores();
  std::deque<std::future<Expected<Bytes>>> underWay;
  for (uint64_t chunk = 0; chunk < chunks; ++chunk) {
    for (; started < chunks && underWay.size() < threads; ++started)
      underWay.push_back(
          std::async([=, this] { return compressChunk(pieces, started); }));
    Expected<Bytes> packed = underWay.front().get();
    underWay.pop_front();
    if (!packed)
      return packed.error();
    const hsize_t position[] = {chunk * chunkRecords, 0};
    if (H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, position, packed->size(),
                       packed->data()) < 0)
      return Error{takeFailure().value_or("")};
  }
  return {};
}

} // namespace ds::hdf5
