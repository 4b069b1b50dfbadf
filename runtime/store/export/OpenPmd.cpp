#include "runtime/store/export/Formats.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

using hdf5::Handle;
using hdf5::makeGroup;

/// The standard allows letters, digits and underscores.
std::string plainName(std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || !std::isalnum(c); }, '_');
  return name;
}

std::string componentName(size_t component, size_t components) {
  return components <= 3 ? std::string(1, "xyz"[component])
                         : std::to_string(component);
}

template <class Number>
void writeNumber(hid_t owner, const char *name, ScalarType type, Number value) {
  hdf5::writeAttribute(owner, {name, type, copyBytes(&value, sizeof(value))});
}

void writeReal(hid_t owner, const char *name, double value) {
  writeNumber(owner, name, ScalarType::F64, value);
}

/// A step has no units, so all is given as it is, and only a position has a
/// dimension.
void describeRecord(hid_t record, bool isLength = false) {
  writeValues(record, "unitDimension", {double(isLength), 0, 0, 0, 0, 0, 0});
  writeReal(record, "timeOffset", 0);
}

class OpenPmdWriter {
public:
  OpenPmdWriter(FieldSource stepFile, const StepContents &step)
      : stepFile(stepFile), step(step) {}

  void writeMeshes(hid_t group, std::span<const StoredField *> fields) const {
    Names names;
    for (const StoredField *field : fields) {
      bool isGrid = field->kind == FieldKind::Grid;
      // A plane keeps all its dimensions, and with them its place.
      std::vector<GridAxis> axes =
          isGrid ? step.axesOf(*field)
                 : std::vector<GridAxis>{{"index", 0, 1, field->shape[0], 0}};
      CopyShape shape;
      std::vector<std::string> labels;
      std::vector<double> spacing, offset;
      for (const GridAxis &axis : axes) {
        shape.dims.push_back(axis.stored);
        labels.push_back(axis.label);
        spacing.push_back(axis.spacing);
        offset.push_back(axis.first);
      }
      Handle mesh = writeRecord(group, names, *field, shape, axes.size());
      writeLabel(mesh, "geometry", isGrid ? "cartesian" : "other");
      writeLabel(mesh, "dataOrder", "C");
      writeLabels(mesh, "axisLabels", labels);
      writeValues(mesh, "gridSpacing", spacing);
      writeValues(mesh, "gridGlobalOffset", offset);
      writeReal(mesh, "gridUnitSI", 1);
    }
  }

  void writeSpecies(hid_t group, std::span<const StoredField *> fields,
                    const std::vector<Coordinate> &position) const {
    Names names;
    Handle places = makeGroup(group, names.take("position"));
    Handle offsets = makeGroup(group, names.take("positionOffset"));
    names.take("particlePatches");
    describeRecord(places, /*isLength=*/true);
    describeRecord(offsets, /*isLength=*/true);
    uint64_t count = fields[0]->shape[0];
    for (size_t i = 0; i < position.size(); ++i) {
      std::string axis = componentName(i, position.size());
      writeReal(writeCoordinate(places, axis, position[i]), "unitSI", 1);
      Handle zero = makeGroup(offsets, axis);
      writeReal(zero, "value", 0);
      writeValues(zero, "shape", H5T_NATIVE_UINT64, 1, &count);
      writeReal(zero, "unitSI", 1);
    }
    for (const StoredField *field : fields)
      if (field->field.name == cellFieldName ||
          std::ranges::count(position, field, &Coordinate::field) == 0)
        writeRecord(group, names, *field, CopyShape::same(*field), 0);
  }

private:
  Handle writeCoordinate(hid_t group, const std::string &name,
                         const Coordinate &coordinate) const {
    const StoredField &field = *coordinate.field;
    if (field.field.name != cellFieldName)
      return copyField(stepFile, field, {{0}, coordinate.component}, group,
                       name);
    Handle dataset =
        makeDataset(group, name, ScalarType::F64, {uint64_t(field.shape[0])});
    writeRows(dataset, [&](const Axis &rows, double *values) {
      return readCoordinate(stepFile, coordinate, rows, values, 1);
    });
    return dataset;
  }

  /// A dataset, or a group with one for each component. `meshDims` is 0 for
  /// particles.
  Handle writeRecord(hid_t parent, Names &names, const StoredField &field,
                     CopyShape shape, size_t meshDims) const {
    auto copy = [&](hid_t group, const std::string &name) {
      Handle dataset = copyField(stepFile, field, shape, group, name);
      writeReal(dataset, "unitSI", 1);
      if (meshDims > 0)
        writeValues(dataset, "position", std::vector<double>(meshDims));
      return dataset;
    };
    std::string name = names.take(plainName(field.field.name));
    uint32_t components = field.field.components;
    Handle record =
        components == 1 ? copy(parent, name) : makeGroup(parent, name);
    for (uint32_t i = 0; components > 1 && i < components; ++i) {
      shape.component = i;
      copy(record, componentName(i, components));
    }
    describeRecord(record);
    return record;
  }

  FieldSource stepFile;
  const StepContents &step;
};

void describeSeries(hid_t file) {
  writeLabel(file, "openPMD", "1.1.0");
  writeNumber(file, "openPMDextension", ScalarType::U32, uint32_t{0});
  writeLabel(file, "basePath", "/data/%T/");
  writeLabel(file, "iterationEncoding", "fileBased");
  writeLabel(file, "iterationFormat", std::string(openPmdPattern));
  writeLabel(file, "software", "Data Services");
  writeLabel(file, "softwareVersion", DS_VERSION);
}

/// Returns warnings.
std::vector<std::string> describeIteration(hid_t iteration,
                                           const StepContents &step) {
  std::vector<std::string> warnings;
  Names names;
  for (auto [name, otherwise] :
       {std::pair{"time", double(step.step)}, {"dt", 1.0}, {"timeUnitSI", 1.0}})
    writeReal(iteration, names.take(name).c_str(),
              step.numbers(name, 1).value_or(std::vector{otherwise})[0]);
  for (const Attribute &own : step.markedAttributes()) {
    bool isStandard =
        own.name == "time" || own.name == "dt" || own.name == "timeUnitSI";
    if (isStandard && step.numbers(own.name, 1))
      continue;
    if (own.value.empty()) {
      warnings.push_back("the attribute " + quote(own.name) +
                         " is left out, since openPMD has none that are empty");
      continue;
    }
    Attribute attribute = portableAttribute(own);
    attribute.name = names.take(own.name);
    hdf5::writeAttribute(iteration, attribute);
  }
  return warnings;
}

} // namespace

Expected<std::vector<std::string>> writeOpenPmd(FieldSource stepFile,
                                                const StepContents &step,
                                                const std::string &species,
                                                hid_t target) {
  Expected<std::vector<Coordinate>> position = step.position();
  if (!position)
    return position.error();
  std::vector<const StoredField *> particles, meshes;
  for (const StoredField *field : step.fields)
    (field->kind == FieldKind::Records && !position->empty() ? particles
                                                             : meshes)
        .push_back(field);

  describeSeries(target);
  Handle iteration =
      makeGroup(makeGroup(target, "data"), std::to_string(step.step));
  std::vector<std::string> warnings = describeIteration(iteration, step);
  OpenPmdWriter writer(stepFile, step);
  if (!meshes.empty()) {
    writeLabel(target, "meshesPath", "meshes/");
    writer.writeMeshes(makeGroup(iteration, "meshes"), meshes);
  }
  if (!particles.empty()) {
    writeLabel(target, "particlesPath", "particles/");
    writer.writeSpecies(
        makeGroup(makeGroup(iteration, "particles"), plainName(species)),
        particles, *position);
  }
  if (std::ranges::count(meshes, FieldKind::Records, &StoredField::kind) > 0)
    warnings.emplace_back("no field gives the records' positions, so openPMD "
                          "has them as meshes of one dimension");
  return warnings;
}

} // namespace ds
