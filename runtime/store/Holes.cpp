#include "runtime/store/Holes.h"

#include "runtime/model/Scalars.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ds {
namespace {

constexpr const char *fillAttribute = "_FillValue";

Bytes bytesOf(auto value) { return copyBytes(&value, sizeof(value)); }

} // namespace

bool needsFill(const StoredField &field) {
  return !isFloat(field.field.type) && field.field.type != ScalarType::Char &&
         field.hasHoles();
}

Bytes chooseFill(ScalarType type, const Range &range) {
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
    }
    return Bytes();
  });
}

Bytes holeValue(const StoredField &field) {
  ScalarType type = field.field.type;
  if (!isFloat(type))
    return field.fill.empty() ? Bytes(sizeOf(type)) : field.fill;
  if (type == ScalarType::F16)
    return bytesOf(uint16_t{0x7e00});
  return type == ScalarType::F32 ? bytesOf(NAN) : bytesOf(double{NAN});
}

void fillWithHoles(const StoredField &field, std::span<std::byte> cells) {
  if (cells.empty())
    return;
  // What has been filled is copied, which doubles it.
  for (size_t done =
           std::ranges::copy(holeValue(field), cells.data()).out - cells.data();
       done < cells.size(); done *= 2)
    std::copy_n(cells.data(), std::min(done, cells.size() - done),
                cells.data() + done);
}

void writeFill(hid_t dataset, const StoredField &field) {
  if (!field.fill.empty())
    hdf5::writeAttribute(dataset,
                         {fillAttribute, field.field.type, field.fill});
}

void readFill(hid_t dataset, StoredField &field) {
  if (H5Aexists(dataset, fillAttribute) <= 0)
    return;
  hdf5::Handle attribute(H5Aopen(dataset, fillAttribute, H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(hdf5::Handle(H5Aget_space(attribute))) != 1)
    return;
  field.fill.resize(sizeOf(field.field.type));
  H5Aread(attribute, hdf5::typeFor(field.field.type), field.fill.data());
}

} // namespace ds
