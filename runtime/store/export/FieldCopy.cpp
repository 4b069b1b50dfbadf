#include "runtime/store/export/FieldCopy.h"

#include "runtime/store/Compression.h"
#include "runtime/store/Holes.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

using hdf5::Handle;

constexpr int64_t numbersAtOnce = 1 << 17;

/// The part of the copy that has `box` of the field.
Patch placeOf(const Patch &box, const CopyDims &dims, size_t columns) {
  Patch place;
  for (std::optional<size_t> d : dims)
    place.push_back(d ? box[*d] : Axis{0, 1});
  if (columns != 1)
    place.push_back({0, int64_t(columns)});
  return place;
}

std::vector<hsize_t> extentsOf(const Patch &box) {
  Shape shape = shapeOf(box);
  return {shape.begin(), shape.end()};
}

bool writeBox(hid_t dataset, const Patch &box, hid_t type, const void *from) {
  return H5Dwrite(dataset, type, hdf5::spaceFor(box),
                  hdf5::select(dataset, box), H5P_DEFAULT, from) >= 0;
}

Handle asciiType(size_t length) {
  Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, std::max<size_t>(length, 1));
  H5Tset_strpad(type, H5T_STR_NULLPAD);
  return type;
}

/// Absent unless the columns are all as stored, and of one type.
std::optional<ScalarType> storedType(std::span<const Column> columns) {
  for (const Column &column : columns)
    if (!column.isAsStored() ||
        cellType(*column.field) != cellType(*columns[0].field))
      return std::nullopt;
  return cellType(*columns[0].field);
}

ScalarType realType(std::span<const Column> columns) {
  return std::ranges::all_of(columns,
                             [](const Column &column) {
                               return column.field && !column.isPacked() &&
                                      cellType(*column.field) ==
                                          ScalarType::F32;
                             })
             ? ScalarType::F32
             : ScalarType::F64;
}

/// Interleaves them, as they are stored or else as doubles.
bool gather(FieldSource source, std::span<const Column> columns,
            const Patch &box, Bytes &cells) {
  if (const StoredField *field = wholeField(columns))
    return source.readCells(*field, box, cells);
  std::optional<ScalarType> stored = storedType(columns);
  size_t scalarBytes = sizeOf(stored.value_or(ScalarType::F64));
  cells.resize(ownedCells(box) * columns.size() * scalarBytes);
  for (size_t i = 0; i < columns.size(); ++i)
    if (std::byte *first = &cells[i * scalarBytes];
        stored
            ? !source.readStored(columns[i], box, first, columns.size())
            : !source.read(columns[i], box, reinterpret_cast<double *>(first),
                           columns.size()))
      return false;
  return true;
}

} // namespace

CopyDims sameDims(const StoredField &field) {
  CopyDims dims;
  for (size_t d = 0; d < field.shape.size(); ++d)
    dims.emplace_back(d);
  return dims;
}

const StoredField *wholeField(std::span<const Column> columns) {
  const StoredField *field = columns[0].field;
  for (size_t i = 0; i < columns.size(); ++i)
    if (!columns[i].isAsStored() || columns[i].field != field ||
        columns[i].componentDim || columns[i].component != i)
      return nullptr;
  return columns.size() == field->field.components ? field : nullptr;
}

Handle copyColumns(FieldSource source, std::span<const Column> columns,
                   const CopyDims &dims, hid_t parent,
                   const std::string &name) {
  const Column &first = *std::ranges::find_if(columns, &Column::field);
  ColumnTiles tiles(source, first, columns);
  std::optional<ScalarType> stored = storedType(columns);
  ScalarType scalar = stored.value_or(realType(columns));
  bool hasFill = !isFloat(scalar) && !first.field->fill.empty();

  Handle type = hdf5::typeFor(scalar);
  Handle properties = hdf5::timeless(H5P_DATASET_CREATE);
  if (double hole = NAN; tiles.isSparse && isFloat(scalar))
    H5Pset_fill_value(properties, H5T_NATIVE_DOUBLE, &hole);
  else if (hasFill)
    H5Pset_fill_value(properties, type, first.field->fill.data());
  if (tiles.isSparse) {
    std::vector<hsize_t> chunk = extentsOf(
        placeOf(wholeOf(tiles.tiling.tileShape()), dims, columns.size()));
    H5Pset_chunk(properties, int(chunk.size()), chunk.data());
    hdf5::setFilters(properties, Compression::Deflate);
  }
  Handle to(H5Dcreate2(
      parent, name.c_str(), type,
      hdf5::spaceFor(placeOf(wholeOf(tiles.shape), dims, columns.size())),
      H5P_DEFAULT, properties, H5P_DEFAULT));
  if (hasFill)
    writeFill(to, *first.field);

  Handle inMemory = hdf5::typeFor(stored.value_or(ScalarType::F64));
  Bytes cells;
  for (uint64_t tile : tiles.inUse)
    if (Patch box = tiles.tiling.tile(tile);
        !gather(source, columns, box, cells) ||
        !writeBox(to, placeOf(box, dims, columns.size()), inMemory,
                  cells.data()))
      break;
  if (source.reader)
    source.reader->dropCaches();
  return to;
}

Handle makeOrderedGroup(hid_t parent, const std::string &name) {
  Handle properties = hdf5::timeless(H5P_GROUP_CREATE);
  H5Pset_link_creation_order(properties,
                             H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
  return Handle(
      H5Gcreate2(parent, name.c_str(), H5P_DEFAULT, properties, H5P_DEFAULT));
}

Handle makeDataset(hid_t parent, const std::string &name, ScalarType type,
                   const std::vector<uint64_t> &shape) {
  return Handle(H5Dcreate2(parent, name.c_str(), hdf5::typeFor(type),
                           hdf5::spaceFor(shape), H5P_DEFAULT,
                           hdf5::timeless(H5P_DATASET_CREATE), H5P_DEFAULT));
}

void writeRows(hid_t dataset,
               const std::function<bool(const Axis &, double *)> &make) {
  std::vector<uint64_t> shape = hdf5::shapeOf(Handle(H5Dget_space(dataset)));
  if (shape.empty())
    return;
  Patch rows = wholeOf(Shape(shape.begin(), shape.end()));
  const int64_t total = std::exchange(rows[0].count, 1);
  const int64_t most = std::max<int64_t>(
      numbersAtOnce / std::max<int64_t>(int64_t(ownedCells(rows)), 1), 1);
  std::vector<double> values;
  for (int64_t first = 0; first < total; first += most) {
    rows[0] = {first, std::min(most, total - first)};
    values.assign(ownedCells(rows), 0);
    if (!make(rows[0], values.data()) ||
        !writeBox(dataset, rows, H5T_NATIVE_DOUBLE, values.data()))
      return;
  }
}

void writeLabel(hid_t owner, const std::string &name, const std::string &text) {
  Handle type = asciiType(text.size());
  H5Awrite(Handle(H5Acreate2(owner, name.c_str(), type,
                             Handle(H5Screate(H5S_SCALAR)), H5P_DEFAULT,
                             H5P_DEFAULT)),
           type, text.c_str());
}

void writeLabels(hid_t owner, const std::string &name,
                 const std::vector<std::string> &texts) {
  size_t width = 1;
  for (const std::string &text : texts)
    width = std::max(width, text.size());
  std::string padded;
  for (const std::string &text : texts)
    padded += text + std::string(width - text.size(), '\0');
  writeValues(owner, name, asciiType(width), texts.size(), padded.data());
}

void writeValues(hid_t owner, const std::string &name, hid_t type,
                 uint64_t count, const void *values) {
  H5Awrite(Handle(H5Acreate2(owner, name.c_str(), type,
                             hdf5::spaceFor(std::vector{count}), H5P_DEFAULT,
                             H5P_DEFAULT)),
           type, values);
}

void writeValues(hid_t owner, const std::string &name,
                 const std::vector<double> &values) {
  writeValues(owner, name, H5T_NATIVE_DOUBLE, values.size(), values.data());
}

Attribute portableAttribute(Attribute attribute) {
  if (attribute.type != ScalarType::F16)
    return attribute;
  return {
      std::move(attribute.name), ScalarType::F32,
      converted(std::move(attribute.value), ScalarType::F16, ScalarType::F32)};
}

} // namespace ds
