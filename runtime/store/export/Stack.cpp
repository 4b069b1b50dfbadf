#include "runtime/store/export/Stack.h"

#include "runtime/store/Compression.h"
#include "runtime/store/Tiling.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

/// Small steps share a chunk.
constexpr uint64_t leastChunkBytes = 4 << 10, mostChunkBytes = 1 << 20;

bool isFiltered(hid_t dataset) {
  return H5Pget_nfilters(hdf5::Handle(H5Dget_create_plist(dataset))) > 0;
}

} // namespace

Shape shapeOfDataset(hid_t dataset) {
  auto extents = hdf5::shapeOf(hdf5::Handle(H5Dget_space(dataset)));
  return {extents.begin(), extents.end()};
}

std::optional<ScalarType> typeOfDataset(hid_t dataset) {
  auto type = hdf5::scalarTypeOf(hdf5::Handle(H5Dget_type(dataset)));
  return type == ScalarType::Char ? std::nullopt : type;
}

Bytes contentsOf(hid_t dataset) {
  hdf5::Handle type(H5Dget_type(dataset));
  Bytes all(H5Tget_size(type) *
            H5Sget_simple_extent_npoints(hdf5::Handle(H5Dget_space(dataset))));
  if (!all.empty())
    hdf5::readDataset(dataset, type, all.data());
  return all;
}

hdf5::Handle createOrderedFile(const Path &path) {
  hdf5::Handle properties = hdf5::timeless(H5P_FILE_CREATE);
  constexpr unsigned ordered = H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED;
  H5Pset_link_creation_order(properties, ordered);
  H5Pset_attr_creation_order(properties, ordered);
  return hdf5::Handle(
      H5Fcreate(path.c_str(), H5F_ACC_TRUNC, properties, hdf5::fileAccess()));
}

Stack::Stack(hid_t parent, const std::string &name, ScalarType type,
             const Shape &row, ByteSpan fill, bool isDeflated)
    : shape(row.size() + 1) {
  Shape tile = Tiling::inCubes(row, mostChunkBytes / sizeOf(type)).tileShape();
  std::vector<hsize_t> chunk(tile.begin(), tile.end());
  uint64_t tileBytes = sizeOf(type);
  for (int64_t extent : tile)
    tileBytes *= extent;
  chunk.insert(chunk.begin(),
               std::max<uint64_t>(leastChunkBytes / tileBytes, 1));
  hdf5::Handle properties = hdf5::timeless(H5P_DATASET_CREATE);
  hdf5::Handle stored = hdf5::typeFor(type);
  H5Pset_chunk(properties, int(chunk.size()), chunk.data());
  if (double none = NAN; fill.empty() && isFloat(type))
    H5Pset_fill_value(properties, H5T_NATIVE_DOUBLE, &none);
  else if (!fill.empty())
    H5Pset_fill_value(properties, stored, fill.data());
  hdf5::setFilters(properties,
                   isDeflated ? Compression::Deflate : Compression::None);
  std::vector<hsize_t> none(chunk.size()), most(chunk.size(), H5S_UNLIMITED);
  dataset =
      hdf5::Handle(H5Dcreate2(parent, name.c_str(), stored,
                              hdf5::Handle(H5Screate_simple(
                                  int(none.size()), none.data(), most.data())),
                              H5P_DEFAULT, properties, H5P_DEFAULT));
}

Stack Stack::like(hid_t model, hid_t parent, const std::string &name,
                  bool joinsRows) {
  Shape row = shapeOfDataset(model);
  if (joinsRows)
    row.erase(row.begin());
  return {parent, name, typeOfDataset(model).value_or(ScalarType::F64),
          row,    {},   isFiltered(model)};
}

void Stack::grow(const Shape &least) {
  Shape before = shape;
  std::ranges::transform(shape, least, shape.begin(), std::ranges::max);
  if (shape != before)
    H5Dset_extent(dataset,
                  std::vector<hsize_t>(shape.begin(), shape.end()).data());
}

void Stack::write(const Patch &box, hid_t type, const void *values) {
  Shape ends;
  std::ranges::transform(box, std::back_inserter(ends), &Axis::end);
  grow(ends);
  if (ownedCells(box) > 0)
    H5Dwrite(dataset, type, hdf5::spaceFor(box), hdf5::select(dataset, box),
             H5P_DEFAULT, values);
}

void Stack::setFrame(int64_t frame, hid_t from) { copy(from, frame, true); }

void Stack::appendRows(hid_t from) { copy(from, shape[0], false); }

void Stack::copy(hid_t from, int64_t first, bool isFrame) {
  constexpr uint64_t pieceBytes = 32 << 20;
  hdf5::Handle type(H5Dget_type(from));
  auto placed = [&](Patch box) {
    if (isFrame)
      box.insert(box.begin(), {0, 1});
    box[0].offset += first;
    return box;
  };
  Shape given = shapeOfDataset(from);
  if (given.empty() || ownedCells(wholeOf(given)) == 0)
    return write(placed(wholeOf(given)), type, contentsOf(from).data());
  Tiling tiling = Tiling::inCubes(given, pieceBytes / H5Tget_size(type));
  Bytes cells;
  for (uint64_t tile = 0; tile < tiling.count(); ++tile) {
    Patch box = tiling.tile(tile);
    cells.resize(ownedCells(box) * H5Tget_size(type));
    if (!hdf5::readBox(from, type, box, cells.data()))
      return;
    write(placed(box), type, cells.data());
  }
}

} // namespace ds
