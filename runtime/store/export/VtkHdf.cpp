#include "runtime/store/export/VtkHdf.h"

#include "runtime/model/Paths.h"
#include "runtime/store/export/Carried.h"
#include "runtime/store/export/FieldCopy.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace ds {
namespace {

using hdf5::Handle;
using hdf5::makeGroup;

/// One of VTK's arrays.
struct Array {
  std::string path;
  std::vector<Column> columns;
  std::vector<GridAxis> axes;

  const StoredField *field() const {
    auto found = std::ranges::find_if(columns, &Column::field);
    return found == columns.end() ? nullptr : found->field;
  }
};

/// One of VTK's data sets: a species, or the grids that lie on the same axes.
struct Piece {
  const Species *species = nullptr;
  std::vector<GridAxis> axes;
  std::vector<Array> arrays;
};

/// A grid's axes in space. VTK reads a flat grid only along its first axes, so
/// `order` lists the directions as they are stored, and the flat ones last.
struct Placement {
  explicit Placement(const std::vector<GridAxis> &axes) {
    std::vector<size_t> directions =
        directionsOf(transformed(axes, &GridAxis::label));
    world.fill({.count = 1});
    std::array<size_t, spaceDims> slowness{};
    for (size_t d = 0; d < axes.size(); ++d) {
      world[directions[d]] = axes[d];
      slowness[directions[d]] = axes.size() - d;
    }
    std::ranges::sort(order, {}, [&](size_t axis) {
      return world[axis].count == 1 ? spaceDims + 1 + axis : slowness[axis];
    });
  }

  const GridAxis &operator[](size_t k) const { return world[order[k]]; }
  CopyDims dims() const {
    CopyDims dims;
    for (size_t k = 0; k < spaceDims; ++k)
      if ((*this)[k].count != 1 || k == 0)
        dims.insert(dims.begin(), (*this)[k].stored);
    return dims;
  }

  std::array<GridAxis, spaceDims> world;
  std::array<size_t, spaceDims> order = {0, 1, 2};
};

/// Grids of one piece may have their components before or after their axes.
std::vector<GridAxis> withoutDims(std::vector<GridAxis> axes) {
  for (GridAxis &axis : axes)
    axis.stored.reset();
  return axes;
}

void writeType(hid_t group, const char *type, int64_t minorVersion = 2) {
  const int64_t version[] = {2, minorVersion};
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

/// A plane or a line is turned to face the right way.
void describeImage(hid_t group, const Placement &grid) {
  bool isMirrored = (grid.order[0] + 1) % spaceDims != grid.order[1];
  std::vector<int64_t> extent;
  std::vector<double> origin, spacing, direction(spaceDims * spaceDims);
  for (size_t k = 0; k < spaceDims; ++k) {
    extent.insert(extent.end(), {0, grid[k].count - 1});
    origin.push_back(grid.world[k].first);
    spacing.push_back(grid[k].spacing);
    direction[grid.order[k] * spaceDims + k] =
        isMirrored && k == 2 && grid[k].count == 1 ? -1 : 1;
  }
  writeType(group, "ImageData");
  writeValues(group, "WholeExtent", H5T_NATIVE_INT64, extent.size(),
              extent.data());
  writeValues(group, "Origin", origin);
  writeValues(group, "Spacing", spacing);
  writeValues(group, "Direction", direction);
}

/// A rectilinear grid cannot be turned, so such a one lists all its points.
void describeUneven(hid_t group, const Placement &grid) {
  constexpr int64_t firstVersionWithThese = 8;
  bool isTurned = !std::ranges::is_sorted(grid.order);
  writeType(group, isTurned ? "StructuredGrid" : "RectilinearGrid",
            firstVersionWithThese);
  std::array<int32_t, spaceDims> counts{};
  std::vector<uint64_t> shape = {spaceDims};
  for (size_t k = 0; k < spaceDims; ++k) {
    counts[k] = int32_t(grid[k].count);
    shape.insert(shape.begin(), counts[k]);
    if (!isTurned)
      writeList(group, "XYZ"[k] + std::string("Coordinates"), ScalarType::F64,
                grid[k].places());
  }
  writeValues(group, "Dimensions", H5T_NATIVE_INT32, spaceDims, counts.data());
  if (!isTurned)
    return;
  writeRows(makeDataset(group, "Points", ScalarType::F64, shape),
            [&](const Axis &layers, double *point) {
              std::array<int64_t, spaceDims> cell{};
              for (cell[2] = layers.offset; cell[2] < layers.end(); ++cell[2])
                for (cell[1] = 0; cell[1] < counts[1]; ++cell[1])
                  for (cell[0] = 0; cell[0] < counts[0];
                       ++cell[0], point += spaceDims)
                    for (size_t k = 0; k < spaceDims; ++k)
                      point[grid.order[k]] = grid[k].at(cell[k]);
              return true;
            });
}

/// Whether VTK would take its components for the directions that they are.
bool isOneArray(const Quantity &quantity) {
  std::string labels;
  for (const Component &component : quantity.components) {
    const StoredField *field = component.stored.field;
    if (component.axes != quantity.components[0].axes ||
        (field && field->shape != quantity.field()->shape))
      return false;
    labels += component.label;
  }
  return !quantity.isGroup() || labels == "xy" || labels == "xyz" ||
         labels == "rtz";
}

class VtkWriter {
public:
  VtkWriter(const StepContents &step, hid_t target)
      : step(step), target(target), carried(step) {
    carried.dropMeshGeometry(step);
  }

  std::vector<std::string> write(const Quantities &quantities) {
    for (const Quantity &quantity : quantities.others)
      for (Array &array : arraysOf(quantity))
        assign(std::move(array));
    for (const Species &species : quantities.species)
      assign(species);
    Handle root = makeOrderedGroup(target, "VTKHDF");
    if (pieces.size() > 1)
      writeComposite(root);
    else
      writePiece(root, pieces.empty() ? Piece() : pieces[0]);
    writeFieldData(makeGroup(root, "FieldData"));
    return warnings;
  }

private:
  /// VTK knows no packing, units or fill values, so it gets what values mean.
  std::vector<Array> arraysOf(const Quantity &quantity) {
    bool isOne = isOneArray(quantity);
    std::vector<Array> arrays;
    for (const Component &component : quantity.components) {
      if (!isOne || arrays.empty())
        arrays.push_back(
            {isOne ? quantity.path : component.path, {}, component.axes});
      arrays.back().columns.push_back(
          step.meaning(component.stored, component.path));
      carried.dropDecoded(component, arrays.back().columns.back(),
                          /*isInSiUnits=*/true);
    }
    return arrays;
  }

  void assign(Array array) {
    std::vector<GridAxis> &axes = array.axes;
    if (axes.empty() || !array.field())
      return unplaced.push_back(std::move(array));
    for (auto axis = axes.begin();
         axis != axes.end() && axes.size() > spaceDims;)
      axis = axis->count == 1 ? axes.erase(axis) : axis + 1;
    if (axes.size() > spaceDims ||
        std::ranges::any_of(
            axes, [](const GridAxis &axis) { return axis.count > INT32_MAX; }))
      return warnings.push_back(
          quote(array.path) + " is left out of VTKHDF, whose images " +
          "have at most 3 dimensions, each shorter than 2^31; take a slice");
    auto piece = std::ranges::find(pieces, withoutDims(axes), &Piece::axes);
    if (piece == pieces.end())
      piece = pieces.insert(piece, {.axes = withoutDims(axes)});
    piece->arrays.push_back(std::move(array));
  }

  void assign(const Species &species) {
    Piece piece{&species};
    for (const Quantity &quantity : species.quantities) {
      if (isInPosition(step, quantity)) {
        carried.takeBelow(quantity.path);
        continue;
      }
      for (Array &array : arraysOf(quantity))
        (array.field() && !species.position.empty() ? piece.arrays : unplaced)
            .push_back(std::move(array));
    }
    if (!species.position.empty())
      return pieces.push_back(std::move(piece));
    warnings.push_back(noPositions(species) +
                       ", so VTK has them as field data");
  }

  void share(const Array &array, const CopyDims &dims, hid_t group,
             const std::string &name) const {
    const StoredField *field = wholeField(array.columns);
    if (step.source.file != target || !field || dims != sameDims(*field) ||
        portableType(field->field.type) != field->field.type) {
      copyColumns(step.source, array.columns, dims, group, name);
      return;
    }
    std::string path = "/" + field->field.name;
    if (H5L_info_t link{};
        H5Lget_info(target, path.c_str(), &link, H5P_DEFAULT) >= 0 &&
        link.type == H5L_TYPE_EXTERNAL)
      H5Lcreate_soft(path.c_str(), group, name.c_str(), H5P_DEFAULT,
                     H5P_DEFAULT);
    else
      H5Lcreate_hard(target, path.c_str(), group, name.c_str(), H5P_DEFAULT,
                     H5P_DEFAULT);
  }

  void writeComposite(hid_t root) const {
    Handle assembly = beginComposite(root);
    Names names;
    names.take("Assembly");
    names.take("FieldData");
    for (const Piece &piece : pieces) {
      std::string name =
          names.take(!piece.species                 ? "grid"
                     : piece.species->group.empty() ? "records"
                                                    : piece.species->group);
      writePiece(addBlock(root, assembly, name), piece);
    }
  }

  void writePiece(hid_t group, const Piece &piece) const {
    if (piece.axes.empty())
      writePoints(group, piece);
    else if (std::ranges::all_of(piece.axes, [](const GridAxis &axis) {
               return axis.uneven.empty();
             }))
      describeImage(group, Placement(piece.axes));
    else
      describeUneven(group, Placement(piece.axes));
    Handle data = makeGroup(group, "PointData");
    Names names;
    for (const Array &array : piece.arrays)
      share(array, piece.species ? CopyDims{0} : Placement(array.axes).dims(),
            data,
            names.take(flatName(piece.species
                                    ? piece.species->shortName(array.path)
                                    : array.path)));
  }

  void writePoints(hid_t group, const Piece &piece) const {
    int64_t count = piece.species ? piece.species->anyField->shape[0] : 0;
    writeType(group, "PolyData");
    writeCount(group, "NumberOfPoints", count);
    writeCells(group, "Vertices", count);
    for (const char *kind : {"Lines", "Polygons", "Strips"})
      writeCells(group, kind, 0);
    Array points{.columns = positionColumns(step, piece.species ? *piece.species
                                                                : Species())};
    if (const StoredField *whole = wholeField(points.columns);
        whole && isFloat(whole->field.type))
      return share(points, {0}, group, "Points");
    writeRows(
        makeDataset(group, "Points", ScalarType::F64,
                    {uint64_t(count), spaceDims}),
        [&](const Axis &rows, double *first) {
          return std::ranges::all_of(points.columns, [&](const Column &column) {
            return step.source.read(column, {rows}, first++, spaceDims);
          });
        });
  }

  void writeFieldData(hid_t group) {
    std::vector<Attribute> attributes = carried.takeBelow("");
    attributes.push_back(
        {"step", ScalarType::I64, copyBytes(&step.step, sizeof(step.step))});
    Names names;
    for (const Array &array : unplaced)
      if (std::string name = names.take(flatName(array.path)); array.field())
        share(array, sameDims(*array.field()), group, name);
      else
        writeList(group, name, ScalarType::F64,
                  transformed(array.columns, &Column::offset));
    for (Attribute &attribute : attributes) {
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

  const StepContents &step;
  const hid_t target;
  CarriedAttributes carried;
  std::vector<Piece> pieces;
  std::vector<Array> unplaced;
  std::vector<std::string> warnings;
};

} // namespace

Handle beginComposite(hid_t root) {
  writeType(root, "MultiBlockDataSet");
  return makeOrderedGroup(root, "Assembly");
}

Handle addBlock(hid_t root, hid_t assembly, const std::string &name) {
  H5Lcreate_soft(("/VTKHDF/" + name).c_str(), assembly, name.c_str(),
                 H5P_DEFAULT, H5P_DEFAULT);
  return makeGroup(root, name);
}

std::vector<std::string> writeVtkHdf(const StepContents &step,
                                     const Quantities &quantities,
                                     hid_t target) {
  return VtkWriter(step, target).write(quantities);
}

} // namespace ds
