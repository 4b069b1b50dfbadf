// Reads a step file's numbers one component at a time, as they are stored or as
// what they mean. HDF5's failures are left for hdf5::takeFailure().
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/Tiling.h"
#include "runtime/store/read/StepReader.h"

namespace ds {

/// What VTK, openPMD and netCDF can all read: they have no half precision, and
/// no array of characters.
ScalarType portableType(ScalarType type);

/// Numbers of one type as another, as HDF5 converts them.
Bytes converted(Bytes scalars, ScalarType from, ScalarType to);

/// One number for each record or cell: `stored * scale + offset`, and with an
/// `addend` also what that has.
struct Column {
  const StoredField *field = nullptr; ///< Null for the constant `offset`.
  uint32_t component = 0;
  /// The grid's dimension that counts the components, if one does.
  std::optional<size_t> componentDim;
  Bytes missing; ///< Scalars of the cells' type that are read as NaN.
  double scale = 1, offset = 0;
  /// If there is one, the number is then an index into it.
  std::vector<double> table;
  std::vector<Column> addend; ///< At most one.

  /// A column for each of its components, as they are stored.
  static std::vector<Column> allOf(const StoredField &field);
  bool isPacked() const {
    return scale != 1 || offset != 0 || !table.empty() || !addend.empty();
  }
  bool isAsStored() const { return field && missing.empty() && !isPacked(); }
};

/// The type in which a field's cells are read.
inline ScalarType cellType(const StoredField &field) {
  return portableType(field.datasetType());
}

/// The step file that fields are copied from.
struct FieldSource {
  hid_t file = H5I_INVALID_HID;
  /// Null while the file is being written. Otherwise the fields are its
  /// InputFields, and it checks them.
  const StepReader *reader = nullptr;

  bool isChunked(const StoredField &field) const;
  /// These return false on failure. Cells come with all their components.
  bool readCells(const StoredField &field, const Patch &box,
                 Bytes &cells) const;
  /// Writes every `stride`-th scalar of `to`, which has the cells' type.
  bool readStored(const Column &column, Patch box, std::byte *to,
                  size_t stride) const;
  /// Writes every `stride`-th number of `to`.
  bool read(const Column &column, const Patch &box, double *to,
            size_t stride = 1) const;
  /// The whole of a column that has one dimension.
  std::vector<double> readAll(const Column &column) const;
  /// Whether a double holds each of its stored numbers that is not missing.
  bool fitsDouble(const Column &column) const;
};

/// Cuts the columns' cells into tiles of bounded size, and gives those that
/// some rank has cells in. The columns have one shape, and `first` a field.
struct ColumnTiles {
  ColumnTiles(FieldSource source, const Column &first,
              std::span<const Column> columns);

  Shape shape; ///< With a length of 1 for the components' dimension.
  /// The field is in chunks, or has holes.
  bool isSparse = false;
  Tiling tiling;
  std::vector<uint64_t> inUse;
};

} // namespace ds
