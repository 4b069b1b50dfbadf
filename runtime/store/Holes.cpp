#include "runtime/store/Holes.h"

#include "runtime/model/Scalars.h"
#include "runtime/store/Tiling.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ds {
namespace {

constexpr const char *fillAttribute = "_FillValue";

constexpr const char *widenedAttribute = "ds_widened";
/// For 64-bit cells that have both ends of their type. It means nothing, so a
/// cell is as unlikely to have it as any other number.
constexpr int64_t arbitraryFill = 0x5d1b'c7e3'94a6'2f81;

Bytes bytesOf(auto value) { return copyBytes(&value, sizeof(value)); }

/// Empty if the range spans the type.
Bytes fillOutside(ScalarType type, const Range &range) {
  return withType(type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      constexpr T least = std::numeric_limits<T>::min(),
                  most = std::numeric_limits<T>::max(),
                  wide = sizeof(T) == sizeof(int64_t);
      for (T fill :
           {T(least < 0 ? least + 1 + wide : most - wide), least, most})
        if (!range.min || !range.max || fill < widen(*range.min) ||
            fill > widen(*range.max))
          return bytesOf(fill);
      if (wide)
        return bytesOf(arbitraryFill);
    }
    return Bytes();
  });
}

Bytes nanOf(ScalarType type) {
  if (type == ScalarType::F16)
    return bytesOf(uint16_t{0x7e00});
  return type == ScalarType::F32 ? bytesOf(NAN) : bytesOf(double{NAN});
}

void repeat(const Bytes &value, std::span<std::byte> cells) {
  if (cells.empty())
    return;
  // What has been filled is copied, which doubles it.
  for (size_t done = std::ranges::copy(value, cells.data()).out - cells.data();
       done < cells.size(); done *= 2)
    std::copy_n(cells.data(), std::min(done, cells.size() - done),
                cells.data() + done);
}

} // namespace

bool needsFill(const StoredField &field) {
  return !isFloat(field.field.type) && field.field.type != ScalarType::Char &&
         field.hasHoles();
}

void chooseFill(StoredField &field, const Range &range, ByteSpan missing) {
  if (!missing.empty()) {
    field.fill = copyBytes(missing.data(), sizeOf(field.field.type));
    return;
  }
  // Integer types are listed by width.
  if (fillOutside(field.field.type, range).empty())
    field.widenedTo = ScalarType(int(field.field.type) + 1);
  field.fill = fillOutside(field.datasetType(), range);
}

Bytes holeValue(const StoredField &field) {
  ScalarType type = field.field.type;
  if (isFloat(type))
    return nanOf(type);
  return field.fill.empty() ? Bytes(sizeOf(type)) : field.fill;
}

void fillWithHoles(const StoredField &field, std::span<std::byte> cells) {
  repeat(field.widenedTo ? Bytes(1) : holeValue(field), cells);
}

bool hasUnmarkedHole(const StoredField &field, const Patch &box) {
  if (!field.widenedTo)
    return false;
  uint64_t cells = 0;
  for (const RankPatch &each : field.patches)
    if (std::optional<Patch> owned = intersect(each.patch, box))
      cells += ownedCells(*owned);
  return cells < ownedCells(box);
}

Error unmarkedHole(const StoredField &field, const std::string &advice) {
  return {"no rank wrote some of these cells of " + quote(field.field.name) +
          ", and the others leave no value of " + nameOf(field.field.type) +
          " to mark them; " + advice};
}

Bytes widenCells(const StoredField &field, const Patch &box, ByteSpan cells,
                 ScalarType type) {
  size_t count = cells.size() / sizeOf(field.field.type);
  Bytes wide(cells.begin(), cells.end()), marked(count * sizeOf(type));
  wide.resize(marked.size());
  H5Tconvert(hdf5::typeFor(field.field.type), hdf5::typeFor(type), count,
             wide.data(), nullptr, H5P_DEFAULT);
  repeat(isFloat(type) ? nanOf(type) : fillOutside(type, {}), marked);
  for (const RankPatch &each : field.patches)
    if (std::optional<Patch> owned = intersect(each.patch, box))
      copyBox(*owned, sizeOf(type) * field.field.components, box, wide.data(),
              box, marked.data());
  return marked;
}

void writeFill(hid_t dataset, const StoredField &field) {
  if (!field.fill.empty())
    hdf5::writeAttribute(dataset,
                         {fillAttribute, field.datasetType(), field.fill});
  if (field.widenedTo)
    hdf5::writeAttribute(dataset, widenedAttribute, 1);
}

void readFill(hid_t dataset, StoredField &field) {
  if (H5Aexists(dataset, fillAttribute) <= 0)
    return;
  hdf5::Handle attribute(H5Aopen(dataset, fillAttribute, H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(hdf5::Handle(H5Aget_space(attribute))) != 1)
    return;
  field.fill.resize(sizeOf(field.field.type));
  H5Aread(attribute, hdf5::typeFor(field.field.type), field.fill.data());
  if (H5Aexists(dataset, widenedAttribute) > 0 && field.fill.size() > 1)
    field.widenedTo =
        std::exchange(field.field.type, ScalarType(int(field.field.type) - 1));
}

} // namespace ds
