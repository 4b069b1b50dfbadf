// netCDF-4 is HDF5 in which every dimension is a dimension scale, so this needs
// no netCDF library.

#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/store/export/Carried.h"
#include "runtime/store/export/FieldCopy.h"
#include "runtime/store/export/Formats.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <hdf5_hl.h>
#include <list>

namespace ds {
namespace {

using hdf5::Handle;

/// A field or a constant, and what netCDF gets of it.
struct Variable {
  std::string name;
  const Quantity *quantity = nullptr;
  const Component *first = nullptr;
  std::vector<Column> columns;
  std::vector<Attribute> attributes;
};

void writeAttributes(hid_t owner, const std::vector<Attribute> &attributes) {
  Names names;
  for (const char *ofScales :
       {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"})
    names.take(ofScales);
  for (Attribute attribute : attributes)
    if (attribute.name = names.take(attribute.name);
        H5Aexists(owner, attribute.name.c_str()) <= 0)
      hdf5::writeAttribute(owner, attribute);
}

/// Writes one group. It has its own dimensions and coordinates, since xarray
/// opens a group alone.
class GroupWriter {
public:
  using Coordinates = std::map<const StoredField *, const Variable *>;

  GroupWriter(const StepContents &step, const Coordinates &variableOf,
              hid_t group, Names &names)
      : step(step), variableOf(variableOf), group(group), names(names) {}

  void write(const std::list<Variable> &variables) {
    // As coordinates, since joining files keeps only the first's attributes.
    for (auto [name, value] :
         {std::pair{"step", step.step}, {"complete", int64_t{step.complete}}})
      hdf5::writeDataset(group, when.emplace_back(names.take(name)),
                         H5T_STD_I64LE, {}, &value);
    if (std::optional<double> time = step.number("time"))
      writeScalar(when.emplace_back(names.take("time")), *time,
                  timeAttributes());
    for (const Variable &variable : variables)
      own.insert(&variable);
    for (const Variable &variable : variables)
      for (const GridAxis &axis : variable.first->axes)
        if (variable.columns[0].field)
          dimensionOf(axis);
    for (const Variable &variable : variables)
      if (own.contains(&variable))
        writeVariable(variable);
  }

private:
  struct Dimension {
    std::string name;
    Handle scale;
  };

  std::vector<Attribute> timeAttributes() const {
    std::vector<Attribute> attributes;
    for (const char *leaf : {"units", "calendar", "long_name"})
      if (const Attribute *given = step.attributes.find("time", leaf))
        attributes.push_back({leaf, given->type, given->value});
    return attributes;
  }

  void writeScalar(const std::string &name, double value,
                   const std::vector<Attribute> &attributes) const {
    hdf5::writeDataset(group, name, H5T_IEEE_F64LE, {}, &value);
    writeAttributes(Handle(H5Dopen2(group, name.c_str(), H5P_DEFAULT)),
                    attributes);
  }

  hid_t plainDimension(const std::string &wanted, uint64_t length) {
    Dimension &dimension = plain[{wanted, length}];
    if (dimension.name.empty()) {
      dimension.name = names.take(wanted);
      dimension.scale = makeBareDimension(group, dimension.name, length);
    }
    return dimension.scale;
  }

  /// A scalar, and no dimension, for an axis that a slice dropped.
  const Dimension &dimensionOf(GridAxis axis) {
    if (axis.stored)
      axis.stored = 0;
    auto known = std::ranges::find(placed, axis, &Placed::first);
    if (known != placed.end())
      return known->second;
    const Variable *given =
        axis.coordinates ? variableOf.at(axis.coordinates) : nullptr;
    Dimension &dimension = placed.emplace_back(axis, Dimension()).second;
    dimension.name = own.erase(given) ? given->name : names.take(axis.label);
    std::vector<Attribute> attributes;
    if (given)
      attributes = given->attributes;
    if (!axis.stored) {
      std::erase_if(attributes, [](const Attribute &each) {
        return std::ranges::count(encodingAttributes, each.name) > 0;
      });
      writeScalar(dimension.name, axis.first, attributes);
      return dimension;
    }
    if (axis.isUnplaced) {
      dimension.scale = makeBareDimension(group, dimension.name, axis.count);
      return dimension;
    }
    dimension.scale = given
                          ? copyColumns(step.source, given->columns, {0}, group,
                                        dimension.name)
                          : makeDataset(group, dimension.name, ScalarType::F64,
                                        {uint64_t(axis.count)});
    if (!given)
      writeRows(dimension.scale, [&](const Axis &rows, double *values) {
        for (int64_t i = 0; i < rows.count; ++i)
          values[i] = axis.at(rows.offset + i);
        return true;
      });
    H5DSset_scale(dimension.scale, dimension.name.c_str());
    writeAttributes(dimension.scale, attributes);
    return dimension;
  }

  hid_t componentDimension(uint64_t count) {
    return plainDimension("component" + std::to_string(count), count);
  }

  void writeVariable(const Variable &variable) {
    const StoredField *field = variable.columns[0].field;
    if (!field)
      return writeScalar(variable.name, variable.columns[0].offset,
                         variable.attributes);
    std::vector<std::string> scalars = when;
    std::vector<hid_t> scales(field->shape.size(), H5I_INVALID_HID);
    for (const GridAxis &axis : variable.first->axes) {
      if (const Dimension &dimension = dimensionOf(axis); axis.stored)
        scales[*axis.stored] = dimension.scale;
      else
        scalars.push_back(dimension.name);
    }
    if (std::optional<size_t> d = variable.first->stored.componentDim)
      scales[*d] = componentDimension(field->shape[*d]);
    if (scales[0] == H5I_INVALID_HID)
      scales[0] = plainDimension(variable.quantity->kind == FieldKind::Records
                                     ? "record"
                                     : variable.name + "_index",
                                 field->shape[0]);
    if (variable.columns.size() != 1)
      scales.push_back(componentDimension(variable.columns.size()));

    Handle dataset = copyColumns(step.source, variable.columns,
                                 sameDims(*field), group, variable.name);
    for (unsigned d = 0; d < scales.size(); ++d)
      H5DSattach_scale(dataset, scales[d], d);
    for (const Attribute &attribute : variable.attributes)
      if (attribute.name == "coordinates")
        scalars.emplace_back(attribute.text());
    writeLabel(dataset, "coordinates", join(scalars, " "));
    writeAttributes(dataset, variable.attributes);
  }

  using Placed = std::pair<GridAxis, Dimension>;

  const StepContents &step;
  const Coordinates &variableOf;
  const hid_t group;
  Names &names;
  std::vector<std::string> when;
  /// The group's variables, but for those that have become dimensions.
  std::set<const Variable *> own;
  std::map<std::pair<std::string, uint64_t>, Dimension> plain;
  std::list<Placed> placed;
};

class NetCdfWriter {
public:
  NetCdfWriter(const StepContents &step, const Quantities &quantities)
      : step(step), carried(step) {
    carried.dropMeshGeometry(step);
    groups[""];
    for (const Species &species : quantities.species)
      for (const Quantity &quantity : species.quantities)
        if (!isInPosition(step, quantity))
          add(quantity);
        else
          carried.takeBelow(quantity.path);
    for (const Quantity &quantity : quantities.others)
      add(quantity);
  }

  void write(hid_t target) {
    std::map<std::string, Handle> handles;
    for (auto &[path, group] : groups) {
      hid_t handle = target;
      if (!path.empty())
        handle = handles[path] = makeOrderedGroup(target, path);
      GroupWriter(step, variableOf, handle, group.names).write(group.variables);
    }
    for (auto inner = handles.rbegin(); inner != handles.rend(); ++inner)
      writeAttributes(inner->second, carried.takeBelow(inner->first));
    writeAttributes(target, carried.takeBelow(""));
  }

private:
  struct Group {
    Names names;
    std::list<Variable> variables;
  };

  Group &groupAt(std::string_view path) {
    auto [entry, isNew] = groups.try_emplace(std::string(path));
    if (isNew)
      groupAt(parentOf(path)).names.take(std::string(leafOf(path)));
    return entry->second;
  }

  /// `E/x` is the variable `E_x`, with the attributes of `E` too.
  void add(const Quantity &quantity) {
    Group &group = groupAt(parentOf(quantity.path));
    std::string name(leafOf(quantity.path));
    std::vector<Attribute> shared;
    if (quantity.isGroup())
      shared = carried.take(quantity.path);
    for (const Component &component : quantity.components) {
      Variable &variable = group.variables.emplace_back(
          group.names.take(quantity.isGroup() ? name + "_" + component.label
                                              : name),
          &quantity, &component);
      fill(variable);
      for (const Attribute &attribute : shared)
        if (attribute.name != "unitSI" &&
            std::ranges::count(variable.attributes, attribute.name,
                               &Attribute::name) == 0)
          variable.attributes.push_back(attribute);
      if (!quantity.isGroup())
        break;
    }
  }

  /// netCDF's readers unpack by the CF conventions, but know no `unitSI`.
  void fill(Variable &variable) {
    const Component &first = *variable.first;
    const StoredField *field = first.stored.field;
    variable.columns =
        field ? Column::allOf(*field) : std::vector{first.stored};
    Column meant = step.meaning(variable.columns[0], first.path),
           unpacked = step.unpacked(variable.columns[0]);
    if (!field || meant.scale != unpacked.scale ||
        meant.offset != unpacked.offset || !meant.addend.empty()) {
      for (Column &column : variable.columns)
        column = step.meaning(column, first.path);
      carried.dropDecoded(first, meant, /*isInSiUnits=*/true);
    }
    variable.attributes = carried.takeBelow(first.path);
    if (!field)
      return;
    variableOf[field] = &variable;
    // These must have the variable's type, and be rounded as its cells were.
    for (Attribute &attribute : variable.attributes)
      if ((attribute.name == "_FillValue" ||
           attribute.name == "missing_value") &&
          !attribute.isText() && field->field.type != ScalarType::Char) {
        attribute.value = converted(
            converted(attribute.value, attribute.type, field->field.type),
            field->field.type, cellType(*field));
        attribute.type = cellType(*field);
      }
  }

  const StepContents &step;
  CarriedAttributes carried;
  std::map<std::string, Group> groups;
  GroupWriter::Coordinates variableOf;
};

} // namespace

Handle makeBareDimension(hid_t group, const std::string &name,
                         uint64_t length) {
  Handle scale = makeDataset(group, name, ScalarType::I8, {length});
  H5DSset_scale(scale, bareDimension);
  return scale;
}

void writeNetCdf(const StepContents &step, const Quantities &quantities,
                 hid_t target) {
  NetCdfWriter(step, quantities).write(target);
}

} // namespace ds
