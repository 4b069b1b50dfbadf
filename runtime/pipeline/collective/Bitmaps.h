// A key's bitmap index, as /ds/bitmaps/KEY holds it. docs/collectives.md gives
// the layout.
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/write/StepFile.h"

#include <cmath>
#include <roaring/roaring.h>

namespace ds {

/// A set of records, by their places in the file.
class Bitmap {
public:
  Bitmap() : Bitmap(roaring_bitmap_create()) {}
  /// From Roaring's portable format. Absent if the bytes are not that.
  static std::optional<Bitmap> parse(ByteSpan bytes);
  /// In its smallest form.
  Bytes serialize();

  roaring_bitmap_t *get() const { return bits.get(); }

private:
  explicit Bitmap(roaring_bitmap_t *bits) : bits(bits, roaring_bitmap_free) {}

  std::unique_ptr<roaring_bitmap_t, decltype(&roaring_bitmap_free)> bits;
};

/// Roaring's numbers have 32 bits.
inline constexpr uint64_t maxIndexedRecords = uint64_t{1} << 32;

/// No value in the bin is outside them.
struct BinBounds {
  double least = INFINITY, most = -INFINITY;
  DS_WIRE(least, most)

  void cover(BinBounds other) {
    *this = {std::min(least, other.least), std::max(most, other.most)};
  }
};

struct Bin {
  BinBounds bounds;
  Bytes bitmap;
  DS_WIRE(bounds, bitmap)
};

std::vector<AuxiliaryDataset> auxiliariesOf(const std::string &key,
                                            std::span<const Bin> bins);

class StoredBitmaps {
public:
  static Expected<StoredBitmaps> open(const Path &path, uint64_t records);

  bool has(const std::string &key) const;
  /// The records of the bins that are wanted. It reads no others.
  Expected<Bitmap> unite(const std::string &key,
                         const std::function<bool(BinBounds)> &isWanted) const;

private:
  Path path;
  hdf5::Handle file;
  uint64_t records = 0;
};

} // namespace ds
