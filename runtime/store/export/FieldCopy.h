// Copies a step file's fields into the shapes that other formats ask for, a
// tile at a time. HDF5's failures are left for hdf5::takeFailure().
#pragma once

#include "runtime/store/export/Columns.h"

namespace ds {

/// For each dimension of a copy, the field's; absent for a new one of length 1.
/// Those left out have length 1, or count the components.
using CopyDims = std::vector<std::optional<size_t>>;

CopyDims sameDims(const StoredField &field);

/// The field, if the columns are just its components as they are stored.
const StoredField *wholeField(std::span<const Column> columns);

/// Several columns make a last dimension. At least one has a field. The copy
/// has the portable type if they are all as stored, and else is of reals. It is
/// deflated if the field is in chunks or has holes.
hdf5::Handle copyColumns(FieldSource source, std::span<const Column> columns,
                         const CopyDims &dims, hid_t parent,
                         const std::string &name);

/// VTK and netCDF list what is in a group by its order of creation.
hdf5::Handle makeOrderedGroup(hid_t parent, const std::string &name);

/// A dataset for writeRows to fill.
hdf5::Handle makeDataset(hid_t parent, const std::string &name, ScalarType type,
                         const std::vector<uint64_t> &shape);

/// Fills a dataset a few rows at a time. `make` is given their numbers, and
/// room for them as doubles; it returns false to stop.
void writeRows(hid_t dataset,
               const std::function<bool(const Axis &, double *)> &make);

/// A dataset of one dimension.
template <class Number>
hdf5::Handle writeList(hid_t parent, const std::string &name, ScalarType type,
                       const std::vector<Number> &values) {
  hdf5::Handle dataset = makeDataset(parent, name, type, {values.size()});
  if (!values.empty())
    H5Dwrite(dataset, hdf5::typeFor(type), H5S_ALL, H5S_ALL, H5P_DEFAULT,
             values.data());
  return dataset;
}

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
