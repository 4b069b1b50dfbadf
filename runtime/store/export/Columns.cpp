#include "runtime/store/export/Columns.h"

#include "runtime/model/Scalars.h"
#include "runtime/store/Holes.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

using hdf5::Handle;

/// As in a step file, so that each of its chunks is read once.
constexpr uint64_t copyTileBytes = 1 << 20;

template <class T>
bool isMissing(const Column &column, T stored) {
  for (size_t i = 0; i < column.missing.size() / sizeof(T); ++i)
    if (stored == load<T>(column.missing.data(), i))
      return true;
  return false;
}

/// Calls `visit` with the number of each cell of `box`, and its stored value.
template <class Visit>
bool forEachStored(FieldSource source, const Column &column, const Patch &box,
                   Visit visit) {
  ScalarType type = cellType(*column.field);
  uint64_t count = ownedCells(box);
  Bytes stored(count * sizeOf(type));
  if (!source.readStored(column, box, stored.data(), 1))
    return false;
  withType(type, [&]<class T>(T) {
    for (uint64_t i = 0; i < count; ++i)
      visit(i, load<T>(stored.data(), i));
  });
  return true;
}

Shape cellShape(const Column &column) {
  Shape shape = column.field->shape;
  if (column.componentDim)
    shape[*column.componentDim] = 1;
  return shape;
}

Tiling tilingOf(const Shape &shape, const Field &field, bool isSparse) {
  uint64_t cells = copyTileBytes / field.recordBytes();
  return isSparse && shape.size() > 1 ? Tiling::inCubes(shape, cells)
                                      : Tiling::inRuns(shape, cells);
}

} // namespace

ScalarType portableType(ScalarType type) {
  if (type == ScalarType::F16)
    return ScalarType::F32;
  return type == ScalarType::Char ? ScalarType::I8 : type;
}

Bytes converted(Bytes scalars, ScalarType from, ScalarType to) {
  size_t count = scalars.size() / sizeOf(from);
  if (from == to || from == ScalarType::Char || count == 0)
    return scalars;
  scalars.resize(count * std::max(sizeOf(from), sizeOf(to)));
  H5Tconvert(hdf5::typeFor(from), hdf5::typeFor(to), count, scalars.data(),
             nullptr, H5P_DEFAULT);
  scalars.resize(count * sizeOf(to));
  return scalars;
}

std::vector<Column> Column::allOf(const StoredField &field) {
  std::vector<Column> columns;
  for (uint32_t i = 0; i < field.field.components; ++i)
    columns.push_back({&field, i});
  return columns;
}

bool FieldSource::isChunked(const StoredField &field) const {
  const std::string &path = reader
                                ? static_cast<const InputField &>(field).dataset
                                : field.field.name;
  Handle dataset(H5Dopen2(file, path.c_str(), H5P_DEFAULT));
  return H5Pget_layout(Handle(H5Dget_create_plist(dataset))) == H5D_CHUNKED;
}

bool FieldSource::readCells(const StoredField &whole, const Patch &box,
                            Bytes &cells) const {
  const Field &field = whole.field;
  cells.resize(ownedCells(box) * field.recordBytes());
  if (reader) {
    // The reader would forget a failure that is waiting to be taken.
    std::optional<std::string> failure = hdf5::takeFailure();
    if (!failure)
      if (Status read = reader->read(static_cast<const InputField &>(whole),
                                     box, cells.data());
          !read)
        failure = read.error().message;
    if (failure) {
      hdf5::addFailure(*failure);
      return false;
    }
  } else {
    Patch scalars = box;
    if (field.components != 1)
      scalars.push_back({0, field.components});
    if (!hdf5::readBox(Handle(H5Dopen2(file, field.name.c_str(), H5P_DEFAULT)),
                       hdf5::typeFor(field.type), scalars, cells.data()))
      return false;
  }
  cells = whole.widenedTo
              ? widenCells(whole, box, cells, *whole.widenedTo)
              : converted(std::move(cells), field.type, cellType(whole));
  return true;
}

/// HDF5 is slow to pick one element out of every few, so this does it.
bool FieldSource::readStored(const Column &column, Patch box, std::byte *to,
                             size_t stride) const {
  if (column.componentDim)
    box[*column.componentDim] = {column.component, 1};
  Bytes cells;
  if (!readCells(*column.field, box, cells))
    return false;
  size_t components = column.field->field.components;
  size_t first = column.componentDim ? 0 : column.component;
  withType(cellType(*column.field), [&]<class T>(T) {
    for (uint64_t i = 0, count = ownedCells(box); i < count; ++i)
      std::memcpy(to + i * stride * sizeof(T),
                  &cells[(i * components + first) * sizeof(T)], sizeof(T));
  });
  return true;
}

bool FieldSource::read(const Column &column, const Patch &box, double *to,
                       size_t stride) const {
  std::vector<double> added(ownedCells(box), column.offset);
  if (!column.addend.empty()) {
    if (!read(column.addend[0], box, added.data()))
      return false;
    for (double &each : added)
      each += column.offset;
  }
  if (!column.field) {
    for (size_t i = 0; i < added.size(); ++i)
      to[i * stride] = added[i];
    return true;
  }
  const std::vector<double> &table = column.table;
  return forEachStored(*this, column, box, [&](uint64_t i, auto stored) {
    double value = double(stored) * column.scale + added[i];
    if (isMissing(column, stored))
      value = NAN;
    else if (!table.empty())
      value = value > -0.5 && value + 0.5 < double(table.size())
                  ? table[std::llround(value)]
                  : NAN;
    to[i * stride] = value;
  });
}

std::vector<double> FieldSource::readAll(const Column &column) const {
  std::vector<double> values(column.field->shape[0]);
  if (!values.empty())
    read(column, wholeOf(column.field->shape), values.data());
  return values;
}

bool FieldSource::fitsDouble(const Column &column) const {
  ScalarType type = cellType(*column.field);
  if (isFloat(type) || sizeOf(type) < sizeof(double))
    return true;
  bool fits = true;
  ColumnTiles tiles(*this, column, {&column, 1});
  for (uint64_t tile : tiles.inUse)
    forEachStored(*this, column, tiles.tiling.tile(tile),
                  [&](uint64_t, auto stored) {
                    fits &= isMissing(column, stored) ||
                            static_cast<long double>(stored) == double(stored);
                  });
  return fits;
}

ColumnTiles::ColumnTiles(FieldSource source, const Column &first,
                         std::span<const Column> columns)
    : shape(cellShape(first)),
      isSparse(first.field->hasHoles() || source.isChunked(*first.field)),
      tiling(tilingOf(shape, first.field->field, isSparse)) {
  const StoredField *last = nullptr;
  for (const Column &column : columns) {
    if (!column.field || std::exchange(last, column.field) == column.field)
      continue;
    for (auto [rank, patch] : column.field->patches) {
      if (column.componentDim)
        patch[*column.componentDim] = {0, 1};
      tiling.forEachTileOf(patch,
                           [&](uint64_t tile) { inUse.push_back(tile); });
    }
  }
  std::ranges::sort(inUse);
  inUse.erase(std::ranges::unique(inUse).begin(), inUse.end());
}

} // namespace ds
