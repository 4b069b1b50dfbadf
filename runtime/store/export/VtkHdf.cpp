#include "runtime/store/export/VtkHdf.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace ds {
namespace {

using hdf5::Handle;
using hdf5::makeGroup;

/// One of VTK's data sets: the grids that lie on the same axes or, with no
/// axes, the records.
struct Piece {
  std::vector<GridAxis> axes;
  std::vector<const StoredField *> fields;
};

/// VTK finds a composite's blocks by their order of creation.
Handle makeOrderedGroup(hid_t parent, const char *name) {
  Handle properties = hdf5::timeless(H5P_GROUP_CREATE);
  H5Pset_link_creation_order(properties,
                             H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
  return Handle(H5Gcreate2(parent, name, H5P_DEFAULT, properties, H5P_DEFAULT));
}

void writeType(hid_t group, const char *type) {
  const int64_t version[] = {2, 2};
  writeValues(group, "Version", H5T_NATIVE_INT64, 2, version);
  writeLabel(group, "Type", type);
}

void writeCount(hid_t group, const char *name, int64_t count) {
  hdf5::writeDataset(group, name, H5T_STD_I64LE, {1}, &count);
}

/// Points are drawn only if each is a cell. Offsets and connectivity both count
/// up from 0, so they are one dataset.
void writeCells(hid_t parent, const char *kind, int64_t count) {
  Handle group = makeGroup(parent, kind);
  writeCount(group, "NumberOfCells", count);
  writeCount(group, "NumberOfConnectivityIds", count);
  writeRows(makeDataset(group, "Offsets",
                        count < INT32_MAX ? ScalarType::I32 : ScalarType::I64,
                        {uint64_t(count) + 1}),
            [](const Axis &rows, double *values) {
              std::iota(values, values + rows.count, double(rows.offset));
              return true;
            });
  H5Lcreate_hard(group, "Offsets", group, "Connectivity", H5P_DEFAULT,
                 H5P_DEFAULT);
}

class VtkWriter {
public:
  VtkWriter(FieldSource stepFile, const StepContents &step, hid_t target,
            std::vector<Coordinate> position)
      : stepFile(stepFile), step(step), target(target),
        position(std::move(position)) {}

  std::vector<std::string> write() {
    for (const StoredField *field : step.fields)
      assign(*field);
    if (position.empty() && std::ranges::count(unplaced, FieldKind::Records,
                                               &StoredField::kind) > 0)
      warnings.emplace_back("no field gives the records' positions, so VTK "
                            "has them as field data");
    Handle root = makeOrderedGroup(target, "VTKHDF");
    if (pieces.size() > 1)
      writeComposite(root);
    else
      writePiece(root, pieces.empty() ? Piece() : pieces[0]);
    writeFieldData(makeGroup(root, "FieldData"));
    return warnings;
  }

private:
  void assign(const StoredField &field) {
    if (field.kind == FieldKind::Array ||
        (field.kind == FieldKind::Records && position.empty()))
      return unplaced.push_back(&field);
    std::vector<GridAxis> axes;
    if (field.kind == FieldKind::Grid)
      axes = step.axesOf(field);
    for (auto axis = axes.begin();
         axis != axes.end() && axes.size() > spaceDims;)
      axis = axis->count == 1 ? axes.erase(axis) : axis + 1;
    if (axes.size() > spaceDims ||
        std::ranges::any_of(
            axes, [](const GridAxis &axis) { return axis.count > INT32_MAX; }))
      return warnings.push_back(
          quote(field.field.name) + " is left out of VTKHDF, whose images " +
          "have at most 3 dimensions, each shorter than 2^31; take a slice");
    auto piece = std::ranges::find(pieces, axes, &Piece::axes);
    if (piece == pieces.end())
      piece = pieces.insert(piece, {axes});
    piece->fields.push_back(&field);
  }

  void share(const StoredField &field, const CopyShape &shape, hid_t group,
             const std::string &name) const {
    std::string path = "/" + field.field.name;
    H5L_info_t link{};
    if (stepFile.file != target || shape != CopyShape::same(field) ||
        portableType(field.field.type) != field.field.type)
      copyField(stepFile, field, shape, group, name);
    else if (H5Lget_info(target, path.c_str(), &link, H5P_DEFAULT) >= 0 &&
             link.type == H5L_TYPE_EXTERNAL)
      H5Lcreate_soft(path.c_str(), group, name.c_str(), H5P_DEFAULT,
                     H5P_DEFAULT);
    else
      H5Lcreate_hard(target, path.c_str(), group, name.c_str(), H5P_DEFAULT,
                     H5P_DEFAULT);
  }

  void writeComposite(hid_t root) const {
    writeType(root, "MultiBlockDataSet");
    Handle assembly = makeOrderedGroup(root, "Assembly");
    size_t grids = 0;
    for (const Piece &piece : pieces) {
      std::string name = piece.axes.empty() ? "records"
                         : ++grids == 1     ? "grid"
                                            : "grid_" + std::to_string(grids);
      writePiece(makeGroup(root, name), piece);
      H5Lcreate_soft(("/VTKHDF/" + name).c_str(), assembly, name.c_str(),
                     H5P_DEFAULT, H5P_DEFAULT);
    }
  }

  void writePiece(hid_t group, const Piece &piece) const {
    if (piece.axes.empty())
      writePoints(group, piece);
    else
      writeImage(group, piece);
  }

  /// VTK reads a flat image only along its first axes, so a plane or a line is
  /// laid there, and turned to face the right way.
  void writeImage(hid_t group, const Piece &piece) const {
    std::vector<GridAxis> world(piece.axes.rbegin(), piece.axes.rend());
    world.resize(spaceDims, {.count = 1});
    std::array<size_t, spaceDims> order = {0, 1, 2};
    std::ranges::sort(order, {}, [&](size_t axis) {
      return std::pair(world[axis].count == 1, axis);
    });
    bool isMirrored = (order[0] + 1) % spaceDims != order[1];

    std::vector<int64_t> extent;
    std::vector<double> origin, spacing, direction(spaceDims * spaceDims);
    CopyShape shape;
    for (size_t k = 0; k < spaceDims; ++k) {
      const GridAxis &axis = world[order[k]];
      extent.insert(extent.end(), {0, axis.count - 1});
      origin.push_back(world[k].first);
      spacing.push_back(axis.spacing);
      direction[order[k] * spaceDims + k] = isMirrored && k == 2 ? -1 : 1;
      if (axis.count != 1 || k == 0)
        shape.dims.insert(shape.dims.begin(), axis.stored);
    }
    writeType(group, "ImageData");
    writeValues(group, "WholeExtent", H5T_NATIVE_INT64, extent.size(),
                extent.data());
    writeValues(group, "Origin", origin);
    writeValues(group, "Spacing", spacing);
    writeValues(group, "Direction", direction);
    Handle data = makeGroup(group, "PointData");
    for (const StoredField *field : piece.fields)
      share(*field, shape, data, field->field.name);
  }

  void writePoints(hid_t group, const Piece &piece) const {
    int64_t count = piece.fields.empty() ? 0 : piece.fields[0]->shape[0];
    writeType(group, "PolyData");
    writeCount(group, "NumberOfPoints", count);
    writeCells(group, "Vertices", count);
    for (const char *kind : {"Lines", "Polygons", "Strips"})
      writeCells(group, kind, 0);
    if (const StoredField *whole =
            position.empty() ? nullptr : position[0].field;
        whole && whole->field.components == spaceDims &&
        isFloat(whole->field.type) && whole->field.name != cellFieldName)
      share(*whole, CopyShape::same(*whole), group, "Points");
    else
      writeRows(makeDataset(group, "Points", ScalarType::F64,
                            {uint64_t(count), spaceDims}),
                [&](const Axis &rows, double *points) {
                  return std::ranges::all_of(position, [&](const auto &each) {
                    return readCoordinate(stepFile, each, rows, points++,
                                          spaceDims);
                  });
                });
    Handle data = makeGroup(group, "PointData");
    for (const StoredField *field : piece.fields)
      share(*field, CopyShape::same(*field), data, field->field.name);
  }

  void writeFieldData(hid_t group) const {
    for (const StoredField *field : unplaced)
      share(*field, CopyShape::same(*field), group, field->field.name);
    std::vector<Attribute> attributes = step.markedAttributes();
    attributes.push_back(
        {"step", ScalarType::I64, copyBytes(&step.step, sizeof(step.step))});
    for (Attribute attribute : attributes) {
      attribute = portableAttribute(std::move(attribute));
      std::string name = attribute.name;
      while (H5Lexists(group, name.c_str(), H5P_DEFAULT) > 0)
        name += '_';
      if (attribute.type != ScalarType::Char) {
        hdf5::writeDataset(group, name, hdf5::typeFor(attribute.type),
                           {attribute.count()}, attribute.value.data());
        continue;
      }
      attribute.value.emplace_back();
      const std::byte *text = attribute.value.data();
      Handle type = hdf5::stringType(H5T_VARIABLE);
      H5Tset_cset(type, H5T_CSET_ASCII); // VTK reads no other.
      hdf5::writeDataset(group, name, type, {1},
                         static_cast<const void *>(&text));
    }
  }

  const FieldSource stepFile;
  const StepContents &step;
  const hid_t target;
  const std::vector<Coordinate> position;
  std::vector<Piece> pieces;
  std::vector<const StoredField *> unplaced;
  std::vector<std::string> warnings;
};

} // namespace

Expected<std::vector<std::string>>
writeVtkHdf(FieldSource stepFile, const StepContents &step, hid_t target) {
  Expected<std::vector<Coordinate>> position = step.position();
  if (!position)
    return position.error();
  return VtkWriter(stepFile, step, target, std::move(*position)).write();
}

} // namespace ds
