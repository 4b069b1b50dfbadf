// netCDF-4 is HDF5 in which every dimension is a dimension scale, so this needs
// no netCDF library.

#include "runtime/store/export/Formats.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <hdf5_hl.h>
#include <map>

namespace ds {
namespace {

using hdf5::Handle;

/// The name by which netCDF knows a scale that holds no coordinates.
constexpr const char *bareDimension =
    "This is a netCDF dimension but not a netCDF variable.";

class NetCdfWriter {
public:
  NetCdfWriter(FieldSource stepFile, const StepContents &step, hid_t target)
      : stepFile(stepFile), step(step), target(target) {
    for (const StoredField *field : step.fields)
      names.take(field->field.name);
  }

  void write() {
    std::vector<std::string> when = {names.take("step")};
    hdf5::writeDataset(target, when[0], H5T_STD_I64LE, {}, &step.step);
    // A coordinate too, since joining files keeps only the first's attributes.
    int64_t complete = step.complete;
    hdf5::writeDataset(target, when.emplace_back(names.take("complete")),
                       H5T_STD_I64LE, {}, &complete);
    if (auto time = step.numbers("time", 1))
      hdf5::writeDataset(target, when.emplace_back(names.take("time")),
                         H5T_IEEE_F64LE, {}, time->data());
    for (const StoredField *field : step.fields)
      writeVariable(*field, when);
    for (const Attribute &attribute : step.markedAttributes())
      hdf5::writeAttribute(target, portableAttribute(attribute));
  }

private:
  struct Dimension {
    std::string name;
    Handle scale;
  };

  const Dimension &plainDimension(const std::string &wanted, uint64_t length) {
    Dimension &dimension = plain[wanted];
    if (dimension.name.empty()) {
      dimension.name = names.take(wanted);
      dimension.scale =
          makeDataset(target, dimension.name, ScalarType::I8, {length});
      H5DSset_scale(dimension.scale, bareDimension);
    }
    return dimension;
  }

  /// A scalar, and no dimension, for an axis that a slice dropped.
  const Dimension &coordinates(const GridAxis &axis) {
    Dimension &dimension = placed[{axis.label, axis.first, axis.spacing,
                                   axis.stored ? axis.count : -1}];
    if (!dimension.name.empty())
      return dimension;
    dimension.name = names.take(axis.label);
    if (!axis.stored) {
      hdf5::writeDataset(target, dimension.name, H5T_IEEE_F64LE, {},
                         &axis.first);
      return dimension;
    }
    dimension.scale = makeDataset(target, dimension.name, ScalarType::F64,
                                  {uint64_t(axis.count)});
    writeRows(dimension.scale, [&](const Axis &rows, double *values) {
      for (int64_t i = 0; i < rows.count; ++i)
        values[i] = axis.first + axis.spacing * double(rows.offset + i);
      return true;
    });
    H5DSset_scale(dimension.scale, dimension.name.c_str());
    return dimension;
  }

  void writeVariable(const StoredField &field,
                     std::vector<std::string> scalars) {
    const std::string &name = field.field.name;
    std::vector<hid_t> scales;
    if (field.kind == FieldKind::Grid)
      for (const GridAxis &axis : step.axesOf(field)) {
        if (const Dimension &dimension = coordinates(axis); axis.stored)
          scales.push_back(dimension.scale);
        else
          scalars.push_back(dimension.name);
      }
    if (scales.empty())
      scales.push_back(plainDimension(field.kind == FieldKind::Records
                                          ? "record"
                                          : name + "_index",
                                      field.shape[0])
                           .scale);
    if (uint32_t components = field.field.components; components != 1)
      scales.push_back(
          plainDimension("component" + std::to_string(components), components)
              .scale);
    Handle variable =
        copyField(stepFile, field, CopyShape::same(field), target, name);
    for (unsigned d = 0; d < scales.size(); ++d)
      H5DSattach_scale(variable, scales[d], d);
    writeLabel(variable, "coordinates", join(scalars, " "));
  }

  FieldSource stepFile;
  const StepContents &step;
  hid_t target;
  Names names;
  std::map<std::string, Dimension> plain;
  std::map<std::tuple<std::string, double, double, int64_t>, Dimension> placed;
};

} // namespace

void writeNetCdf(FieldSource stepFile, const StepContents &step, hid_t target) {
  NetCdfWriter(stepFile, step, target).write();
}

} // namespace ds
