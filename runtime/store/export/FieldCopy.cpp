#include "runtime/store/export/FieldCopy.h"

#include "runtime/model/Scalars.h"
#include "runtime/store/Compression.h"
#include "runtime/store/Holes.h"
#include "runtime/store/Tiling.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ds {
namespace {

using hdf5::Handle;

/// As in a step file, so that each of its chunks is read once.
constexpr uint64_t copyTileBytes = 1 << 20;

/// The part of the copy that has `box` of the field.
Patch placeOf(const Patch &box, const CopyShape &shape, uint32_t components) {
  Patch place;
  for (std::optional<size_t> d : shape.dims)
    place.push_back(d ? box[*d] : Axis{0, 1});
  if (!shape.component && components != 1)
    place.push_back({0, components});
  return place;
}

std::vector<hsize_t> extentsOf(const Patch &box) {
  Shape shape = shapeOf(box);
  return {shape.begin(), shape.end()};
}

/// The tiles that some rank has cells in.
std::vector<uint64_t> tilesInUse(const StoredField &field,
                                 const Tiling &tiling) {
  std::vector<uint64_t> tiles;
  for (const RankPatch &each : field.patches)
    tiling.forEachTileOf(each.patch,
                         [&](uint64_t tile) { tiles.push_back(tile); });
  std::ranges::sort(tiles);
  tiles.erase(std::unique(tiles.begin(), tiles.end()), tiles.end());
  return tiles;
}

/// HDF5 is slow to pick one element out of every few, so this does it.
void keepComponent(Bytes &cells, const Field &field, size_t scalarBytes,
                   uint32_t component) {
  size_t count = cells.size() / (scalarBytes * field.components);
  for (size_t i = 0; i < count; ++i)
    std::memmove(&cells[i * scalarBytes],
                 &cells[(i * field.components + component) * scalarBytes],
                 scalarBytes);
}

/// `cells` gets them as `type`, which is their own or that of a number.
bool readBox(FieldSource source, const StoredField &whole, Patch box,
             ScalarType type, Bytes &cells) {
  const Field &field = whole.field;
  uint64_t scalars = ownedCells(box) * field.components;
  cells.resize(scalars * sizeOf(type));
  if (!source.reader) {
    Handle dataset(H5Dopen2(source.file, field.name.c_str(), H5P_DEFAULT));
    if (field.components != 1)
      box.push_back({0, field.components});
    return hdf5::readBox(dataset, hdf5::typeFor(type), box, cells.data());
  }
  // The reader would forget a failure that is waiting to be taken.
  std::optional<std::string> failure = hdf5::takeFailure();
  if (!failure)
    if (Status read = source.reader->read(
            static_cast<const InputField &>(whole), box, cells.data());
        !read)
      failure = read.error().message;
  if (failure) {
    hdf5::addFailure(*failure);
    return false;
  }
  return type == field.type ||
         H5Tconvert(hdf5::typeFor(field.type), hdf5::typeFor(type), scalars,
                    cells.data(), nullptr, H5P_DEFAULT) >= 0;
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

} // namespace

ScalarType portableType(ScalarType type) {
  if (type == ScalarType::F16)
    return ScalarType::F32;
  return type == ScalarType::Char ? ScalarType::I8 : type;
}

CopyShape CopyShape::same(const StoredField &field) {
  CopyShape shape;
  for (size_t d = 0; d < field.shape.size(); ++d)
    shape.dims.emplace_back(d);
  return shape;
}

Handle copyField(FieldSource stepFile, const StoredField &whole,
                 const CopyShape &shape, hid_t parent,
                 const std::string &name) {
  const Field &field = whole.field;
  bool isChunked =
      whole.hasHoles() ||
      H5Pget_layout(Handle(H5Dget_create_plist(Handle(
          H5Dopen2(stepFile.file,
                   stepFile.reader
                       ? static_cast<const InputField &>(whole).dataset.c_str()
                       : field.name.c_str(),
                   H5P_DEFAULT))))) == H5D_CHUNKED;
  uint64_t tileCells = copyTileBytes / field.recordBytes();
  Tiling tiling = isChunked && whole.shape.size() > 1
                      ? Tiling::inCubes(whole.shape, tileCells)
                      : Tiling::inRuns(whole.shape, tileCells);

  ScalarType scalar = portableType(whole.datasetType());
  Handle type = hdf5::typeFor(scalar);
  Handle properties = hdf5::timeless(H5P_DATASET_CREATE);
  if (double hole = NAN; isChunked && isFloat(scalar))
    H5Pset_fill_value(properties, H5T_NATIVE_DOUBLE, &hole);
  else if (!whole.fill.empty())
    H5Pset_fill_value(properties, type, whole.fill.data());
  if (isChunked) {
    std::vector<hsize_t> chunk = extentsOf(
        placeOf(wholeOf(tiling.tileShape()), shape, field.components));
    H5Pset_chunk(properties, int(chunk.size()), chunk.data());
    hdf5::setFilters(properties, Compression::Deflate);
  }
  Handle to(H5Dcreate2(
      parent, name.c_str(), type,
      hdf5::spaceFor(placeOf(wholeOf(whole.shape), shape, field.components)),
      H5P_DEFAULT, properties, H5P_DEFAULT));
  writeFill(to, whole);

  ScalarType readType = field.type == ScalarType::F16 ? scalar : field.type;
  Bytes cells;
  for (uint64_t tile : tilesInUse(whole, tiling)) {
    Patch box = tiling.tile(tile);
    if (!readBox(stepFile, whole, box, readType, cells))
      break;
    if (whole.widenedTo)
      cells = widenCells(whole, box, cells);
    if (shape.component && field.components != 1)
      keepComponent(cells, field, sizeOf(scalar), *shape.component);
    if (!writeBox(to, placeOf(box, shape, field.components), type,
                  cells.data()))
      break;
  }
  if (stepFile.reader)
    stepFile.reader->dropCaches();
  return to;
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
  const int64_t total = rows[0].count, most = copyTileBytes / sizeof(double);
  std::vector<double> values;
  for (int64_t first = 0; first < total; first += most) {
    rows[0] = {first, std::min(most, total - first)};
    values.assign(ownedCells(rows), 0);
    if (!make(rows[0], values.data()) ||
        !writeBox(dataset, rows, H5T_NATIVE_DOUBLE, values.data()))
      return;
  }
}

bool readCoordinate(FieldSource stepFile, const Coordinate &coordinate,
                    const Axis &records, double *to, size_t stride) {
  const Field &field = coordinate.field->field;
  Bytes values;
  if (!readBox(stepFile, *coordinate.field, {records}, ScalarType::F64, values))
    return false;
  for (int64_t i = 0; i < records.count; ++i)
    to[i * stride] = coordinate.origin +
                     coordinate.spacing *
                         load<double>(values.data(), i * field.components +
                                                         coordinate.component);
  return true;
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
  size_t count = attribute.count();
  attribute.type = ScalarType::F32;
  attribute.value.resize(count * sizeof(float));
  if (count > 0)
    H5Tconvert(hdf5::typeFor(ScalarType::F16), H5T_NATIVE_FLOAT, count,
               attribute.value.data(), nullptr, H5P_DEFAULT);
  return attribute;
}

} // namespace ds
