#include "runtime/pipeline/collective/Bitmaps.h"

#include "runtime/model/Scalars.h"
#include "runtime/store/series/Series.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

namespace ds {
namespace {

constexpr uint64_t formatVersion = 1;

/// Where a bin's bitmap is in `bits`.
struct Extent {
  uint64_t offset = 0, sizeBytes = 0, checksum = 0;
};

template <class Rows>
ByteSpan bytesOf(const Rows &rows) {
  return std::as_bytes(std::span(rows));
}

std::string folderOf(const std::string &key) { return "bitmaps/" + key; }

/// `header` is the version, then the checksums of `bounds` and of `extents`.
std::vector<uint64_t> headerFor(ByteSpan bounds, ByteSpan extents) {
  return {formatVersion, checksum(bounds), checksum(extents)};
}

} // namespace

std::optional<Bitmap> Bitmap::parse(ByteSpan bytes) {
  roaring_bitmap_t *bits = roaring_bitmap_portable_deserialize_safe(
      reinterpret_cast<const char *>(bytes.data()), bytes.size());
  return bits ? std::optional(Bitmap(bits)) : std::nullopt;
}

Bytes Bitmap::serialize() {
  roaring_bitmap_run_optimize(get());
  Bytes bytes(roaring_bitmap_portable_size_in_bytes(get()));
  roaring_bitmap_portable_serialize(get(),
                                    reinterpret_cast<char *>(bytes.data()));
  return bytes;
}

std::vector<AuxiliaryDataset> auxiliariesOf(const std::string &key,
                                            std::span<const Bin> bins) {
  std::vector<BinBounds> bounds;
  std::vector<Extent> extents;
  Bytes bits;
  for (const Bin &bin : bins) {
    bounds.push_back(bin.bounds);
    extents.push_back({bits.size(), bin.bitmap.size(), checksum(bin.bitmap)});
    bits.insert(bits.end(), bin.bitmap.begin(), bin.bitmap.end());
  }
  std::vector<AuxiliaryDataset> auxiliaries;
  auto add = [&](const char *name, ScalarType type, ByteSpan values) {
    auxiliaries.push_back(
        {folderOf(key) + name, type, {values.begin(), values.end()}});
  };
  add("/header", ScalarType::U64,
      bytesOf(headerFor(bytesOf(bounds), bytesOf(extents))));
  add("/bounds", ScalarType::F64, bytesOf(bounds));
  add("/extents", ScalarType::U64, bytesOf(extents));
  add("/bits", ScalarType::U8, bits);
  return auxiliaries;
}

Expected<StoredBitmaps> StoredBitmaps::open(const Path &path,
                                            uint64_t records) {
  Expected<hdf5::Handle> file = openStep(path);
  if (!file)
    return file.error();
  StoredBitmaps stored;
  stored.path = path;
  stored.file = std::move(*file);
  stored.records = records;
  return stored;
}

bool StoredBitmaps::has(const std::string &key) const {
  return hdf5::exists(file, "/ds/" + folderOf(key));
}

Expected<Bitmap>
StoredBitmaps::unite(const std::string &key,
                     const std::function<bool(BinBounds)> &isWanted) const {
  auto refuse = [&](const std::string &why) {
    return hdf5::unreadable(path, "the bitmaps of " + quote(key) + " " + why);
  };
  hdf5::beginWork();
  std::string group = "/ds/" + folderOf(key);
  auto header =
      hdf5::readTable<uint64_t>(file, group + "/header", H5T_NATIVE_UINT64);
  if (!header.empty() && header[0] > formatVersion)
    return refuse("have format " + std::to_string(header[0]) +
                  ", which needs a newer Data Services");
  auto bounds =
      hdf5::readTable<double>(file, group + "/bounds", H5T_NATIVE_DOUBLE);
  auto extents =
      hdf5::readTable<uint64_t>(file, group + "/extents", H5T_NATIVE_UINT64);
  size_t bins = bytesOf(bounds).size() / sizeof(BinBounds);
  hdf5::Handle bits(H5Dopen2(file, (group + "/bits").c_str(), H5P_DEFAULT));
  std::vector<uint64_t> shape = hdf5::shapeOf(hdf5::Handle(H5Dget_space(bits)));
  if (hdf5::takeFailure() || shape.size() != 1 ||
      header != headerFor(bytesOf(bounds), bytesOf(extents)) ||
      bytesOf(extents).size() != bins * sizeof(Extent))
    return refuse("are damaged");

  Bitmap all;
  Bytes bytes;
  for (size_t bin = 0; bin < bins; ++bin) {
    if (!isWanted(load<BinBounds>(bytesOf(bounds).data(), bin)))
      continue;
    auto extent = load<Extent>(bytesOf(extents).data(), bin);
    if (extent.offset > shape[0] || extent.sizeBytes > shape[0] - extent.offset)
      return refuse("are damaged");
    Patch box = {{int64_t(extent.offset), int64_t(extent.sizeBytes)}};
    bytes.resize(extent.sizeBytes);
    hdf5::readBox(bits, H5T_NATIVE_UINT8, box, bytes.data());
    // Roaring checks a bitmap's length, but trusts what its containers say.
    std::optional<Bitmap> own =
        !hdf5::takeFailure() && checksum(bytes) == extent.checksum
            ? Bitmap::parse(bytes)
            : std::nullopt;
    if (!own || roaring_bitmap_maximum(own->get()) >= records)
      return refuse("are damaged");
    roaring_bitmap_lazy_or_inplace(all.get(), own->get(),
                                   /*bitsetconversion=*/true);
  }
  roaring_bitmap_repair_after_lazy(all.get());
  return all;
}

} // namespace ds
