// Copies a step file's fields into the shapes that other formats ask for, a
// tile at a time. HDF5's failures are left for hdf5::takeFailure().
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/export/Geometry.h"
#include "runtime/store/read/StepReader.h"

namespace ds {

/// What VTK, openPMD and netCDF can all read: they have no half precision, and
/// no array of characters.
ScalarType portableType(ScalarType type);

/// The step file that fields are copied from.
struct FieldSource {
  hid_t file = H5I_INVALID_HID;
  /// Null while the file is being written. Otherwise the fields are its
  /// InputFields, and it checks them.
  const StepReader *reader = nullptr;
};

/// How a copy differs from its field.
struct CopyShape {
  /// For each of its dimensions, the field's; absent for a new one of length 1.
  /// Those left out have length 1.
  std::vector<std::optional<size_t>> dims;
  /// This one alone; otherwise several make a last dimension.
  std::optional<uint32_t> component;

  static CopyShape same(const StoredField &field);
  bool operator==(const CopyShape &) const = default;
};

/// The copy has the portable type, and is deflated if the field is in chunks or
/// has holes.
hdf5::Handle copyField(FieldSource stepFile, const StoredField &field,
                       const CopyShape &shape, hid_t parent,
                       const std::string &name);

/// A dataset for writeRows to fill.
hdf5::Handle makeDataset(hid_t parent, const std::string &name, ScalarType type,
                         const std::vector<uint64_t> &shape);

/// Fills a dataset of one or two dimensions a few rows at a time. `make` is
/// given their numbers, and room for them as doubles; it returns false to stop.
void writeRows(hid_t dataset,
               const std::function<bool(const Axis &, double *)> &make);

/// Writes a coordinate of some records to every `stride`-th double of `to`.
bool readCoordinate(FieldSource stepFile, const Coordinate &coordinate,
                    const Axis &records, double *to, size_t stride);

/// These take ASCII strings, which is all that some readers do.
void writeLabel(hid_t owner, const std::string &name, const std::string &text);
void writeLabels(hid_t owner, const std::string &name,
                 const std::vector<std::string> &texts);
/// An array, even of one value.
void writeValues(hid_t owner, const std::string &name, hid_t type,
                 uint64_t count, const void *values);
void writeValues(hid_t owner, const std::string &name,
                 const std::vector<double> &values);
/// With half precision widened.
Attribute portableAttribute(Attribute attribute);

} // namespace ds
