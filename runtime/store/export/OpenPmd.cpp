// A step that came from an openPMD series has that standard's attributes, which
// are written back. Any other step gets those that the standard demands.

#include "runtime/model/Paths.h"
#include "runtime/store/export/Carried.h"
#include "runtime/store/export/FieldCopy.h"
#include "runtime/store/export/Formats.h"
#include "runtime/store/export/ParticlePatches.h"
#include "runtime/store/export/SiUnits.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace ds {
namespace {

using hdf5::Handle;
using hdf5::makeGroup;
using AttributeList = std::vector<Attribute>;

/// The ADIOS2 engine puts the attributes of the series below this.
constexpr std::string_view seriesGroup = "openPMD";
/// The bit of `openPMDextension` for particle-in-cell codes, ED-PIC.
constexpr uint32_t picExtension = 1;

/// These are arrays even if they have one element. Texts have a line for each.
constexpr std::string_view arrayAttributes[] = {"axisLabels",
                                                "fieldBoundary",
                                                "particleBoundary",
                                                "fieldBoundaryParameters",
                                                "gridSpacing",
                                                "particleBoundaryParameters",
                                                "gridGlobalOffset",
                                                "position",
                                                "shape"};

/// The standard allows letters, digits and underscores.
std::string plainName(std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || !std::isalnum(c); }, '_');
  return name;
}

std::vector<std::string> linesOf(std::string_view text) {
  std::vector<std::string> lines;
  std::istringstream stream{std::string(text)};
  for (std::string line; std::getline(stream, line);)
    lines.push_back(line);
  return lines;
}

Attribute real(std::string name, double value) {
  return Attribute::ofNumbers(std::move(name), {&value, 1});
}

Attribute integer(std::string name, uint32_t value) {
  return {std::move(name), ScalarType::U32, copyBytes(&value, sizeof(value))};
}

Attribute shapeAttribute(const std::vector<uint64_t> &shape) {
  return {"shape", ScalarType::U64,
          copyBytes(shape.data(), shape.size() * sizeof(uint64_t))};
}

const Attribute *findIn(const AttributeList &list, std::string_view name) {
  auto found = std::ranges::find(list, name, &Attribute::name);
  return found == list.end() ? nullptr : &*found;
}

/// Adds those of `usual` that the list lacks.
void addDefaults(AttributeList &list, const AttributeList &usual) {
  for (const Attribute &attribute : usual)
    if (!findIn(list, attribute.name))
      list.push_back(attribute);
}

AttributeList overridden(const AttributeList &list, AttributeList by) {
  addDefaults(by, list);
  return by;
}

/// A record's attributes, and those of each of its components.
struct Record {
  const Quantity &quantity;
  AttributeList attributes;
  std::vector<AttributeList> ofComponents;
  std::vector<Column> columns;
  /// For each component, the shape that it has or, if constant, stands for.
  std::vector<std::vector<uint64_t>> shapes;
  std::vector<CopyDims> dims;
};

/// Whether its components can share one mesh's geometry. They may be staggered,
/// but openPMD-api refuses them by default if they differ in shape.
bool isOneMesh(const Quantity &quantity, bool wasOne) {
  const std::vector<GridAxis> &first = quantity.components[0].axes;
  return std::ranges::all_of(quantity.components, [&](const Component &each) {
    return std::ranges::equal(
        each.axes, first, [&](const GridAxis &a, const GridAxis &b) {
          return a.label == b.label && a.spacing == b.spacing &&
                 a.uneven == b.uneven &&
                 (wasOne || (a.count == b.count && std::abs(a.first - b.first) <
                                                       std::abs(a.spacing)));
        });
  });
}

class OpenPmdWriter {
public:
  OpenPmdWriter(const StepContents &step, const Quantities &quantities)
      : step(step), quantities(quantities), carried(step),
        extensions(
            uint32_t(step.number(childOf(seriesGroup, "openPMDextension"))
                         .value_or(0))) {
    // A service may have left out what the extension demands.
    for (const Species &species : quantities.species)
      for (const char *name : {"momentum", "charge", "mass", "weighting"})
        if (!species.find(name))
          extensions &= ~picExtension;
  }

  std::vector<std::string> write(const std::string &service, hid_t target) {
    std::vector<const Quantity *> meshes;
    std::vector<const Species *> particles;
    for (const Quantity &quantity : quantities.others)
      if (!isParticlePatch(quantity.path))
        meshes.push_back(&quantity);
    for (const Species &species : quantities.species) {
      if (!species.position.empty() ||
          std::ranges::any_of(species.quantities, [&](const Quantity &each) {
            return cameFromOpenPmd(each);
          })) {
        particles.push_back(&species);
        continue;
      }
      warnings.push_back(noPositions(species) +
                         ", so openPMD has them as meshes of one dimension");
      for (const Quantity &quantity : species.quantities)
        if (quantity.field())
          meshes.push_back(&quantity);
    }

    Handle iteration =
        makeGroup(makeGroup(target, "data"), std::to_string(step.step));
    if (Handle group = openPath(target, iteration, "meshes", !meshes.empty());
        group.valid())
      for (Names names; const Quantity *quantity : meshes)
        writeMeshes(group, names, *quantity);
    if (Handle group =
            openPath(target, iteration, "particles", !particles.empty());
        group.valid())
      for (Names names; const Species *species : particles)
        writeSpecies(
            makeGroup(group,
                      names.take(plainName(
                          species->group.empty() ? service : species->group))),
            *species);
    describeSeries(target);
    describeIteration(iteration);
    return std::move(warnings);
  }

private:
  bool cameFromOpenPmd(const Quantity &quantity) const {
    return step.attributes.find(quantity.path, "unitDimension") != nullptr;
  }

  void describe(hid_t owner, const AttributeList &attributes) {
    Names names;
    for (const Attribute &own : attributes) {
      std::string name = names.take(own.name);
      bool isArray = std::ranges::count(arrayAttributes, name) > 0;
      if (H5Aexists(owner, name.c_str()) > 0)
        continue;
      if (own.value.empty())
        warnings.push_back("the attribute " + quote(name) +
                           " is left out, since openPMD has none that are "
                           "empty");
      else if (own.isText() && isArray && !own.text().empty())
        writeLabels(owner, name, linesOf(own.text()));
      else if (own.isText())
        writeLabel(owner, name, std::string(own.text()));
      else if (isArray)
        writeValues(owner, name, hdf5::typeFor(own.type), own.count(),
                    own.value.data());
      else
        hdf5::writeAttribute(owner, {name, own.type, own.value});
    }
  }

  /// The group of the meshes or of the particles, if there are any.
  Handle openPath(hid_t file, hid_t iteration, const std::string &kind,
                  bool isUsed) {
    const std::string key = kind + "Path";
    const std::string_view leaves[] = {key};
    carried.drop(seriesGroup, leaves);
    AttributeList attributes = carried.takeBelow(childOf(seriesGroup, kind));
    if (!isUsed)
      return Handle();
    const Attribute *given = step.attributes.find(seriesGroup, key);
    std::string path(given && given->text().ends_with('/') ? given->text()
                                                           : kind + "/");
    writeLabel(file, key, path);
    hdf5::makeParents(iteration, path);
    Handle group(H5Gopen2(iteration, path.c_str(), H5P_DEFAULT));
    describe(group, attributes);
    return group;
  }

  void describeSeries(hid_t file) {
    AttributeList own =
        overridden(carried.takeBelow(seriesGroup),
                   {integer("openPMDextension", extensions),
                    Attribute::ofText("basePath", "/data/%T/"),
                    Attribute::ofText("iterationEncoding", "fileBased"),
                    Attribute::ofText("iterationFormat", openPmdPattern)});
    if (!findIn(own, "software"))
      addDefaults(own, {Attribute::ofText("software", "Data Services"),
                        Attribute::ofText("softwareVersion", DS_VERSION)});
    addDefaults(own, {Attribute::ofText("openPMD", "1.1.0")});
    describe(file, own);
  }

  void describeIteration(hid_t iteration) {
    AttributeList all;
    for (auto [name, otherwise] : {std::pair{"time", double(step.step)},
                                   {"dt", 1.0},
                                   {"timeUnitSI", 1.0}}) {
      std::optional<double> given = step.number(name);
      all.push_back(real(name, given.value_or(otherwise)));
      if (const std::string_view leaves[] = {name}; given)
        carried.drop("", leaves);
    }
    appendAll(all, carried.takeBelow(""));
    describe(iteration, all);
  }

  /// openPMD has `unitSI`, but neither packing nor fill values.
  Record recordOf(const Quantity &quantity, bool isLength = false,
                  const AttributeList &inherited = {}) {
    Record record{quantity};
    for (const Component &component : quantity.components) {
      const std::string &path = component.path;
      const StoredField *field = component.stored.field;
      Column column =
          path.empty() ? component.stored : step.unpacked(component.stored);
      AttributeList own = {
          real("unitSI", step.number(path + "/unitSI").value_or(1))};
      if (!path.empty()) {
        constexpr std::string_view unit[] = {"unitSI"},
                                   constant[] = {"value", "shape"};
        carried.drop(path, unit);
        if (field) {
          carried.dropDecoded(component, column, /*isInSiUnits=*/false);
          carried.drop(path, constant);
        }
        if (quantity.isGroup())
          appendAll(own, carried.takeBelow(path));
      }
      record.ofComponents.push_back(std::move(own));
      record.columns.push_back(std::move(column));
    }
    if (!quantity.path.empty())
      record.attributes = quantity.isGroup() ? carried.take(quantity.path)
                                             : carried.takeBelow(quantity.path);
    addDefaults(record.attributes, inherited);
    const Attribute *units = findIn(record.attributes, "units");
    units = units ? units : findIn(record.ofComponents[0], "units");
    UnitDimension dimension = {double(isLength)};
    if (units && !isLength)
      dimension = dimensionOf(units->text()).value_or(dimension);
    addDefaults(record.attributes,
                {Attribute::ofNumbers("unitDimension", dimension),
                 real("timeOffset", 0)});
    return record;
  }

  /// A dataset or a constant, or a group with one for each component.
  void writeRecord(hid_t parent, const std::string &name,
                   const Record &record) {
    const std::vector<Component> &components = record.quantity.components;
    bool isScalar = components[0].label.empty();
    Handle group = isScalar ? Handle() : makeGroup(parent, name);
    for (size_t i = 0; i < components.size(); ++i) {
      hid_t above = isScalar ? parent : hid_t(group);
      std::string leaf = isScalar ? name : plainName(components[i].label);
      AttributeList own = record.ofComponents[i];
      if (isScalar)
        addDefaults(own, record.attributes);
      if (record.columns[i].field) {
        describe(copyColumns(step.source, {&record.columns[i], 1},
                             record.dims[i], above, leaf),
                 own);
        continue;
      }
      if (!record.shapes[i].empty())
        own = overridden(own, {shapeAttribute(record.shapes[i])});
      addDefaults(own, {real("value", record.columns[i].offset)});
      describe(makeGroup(above, leaf), own);
    }
    if (!isScalar)
      describe(group, record.attributes);
  }

  void writeMeshes(hid_t group, Names &names, const Quantity &quantity) {
    if (!quantity.isGroup() || isOneMesh(quantity, cameFromOpenPmd(quantity)))
      return writeMesh(group, names, recordOf(quantity));
    AttributeList shared = carried.take(quantity.path);
    for (Component component : quantity.components) {
      component.label.clear();
      Quantity alone{component.path, quantity.kind, {component}};
      writeMesh(group, names, recordOf(alone, /*isLength=*/false, shared));
    }
  }

  void writeMesh(hid_t group, Names &names, Record record) {
    const Quantity &quantity = record.quantity;
    const StoredField *field = quantity.field();
    std::vector<std::vector<GridAxis>> frames;
    for (const Component &component : quantity.components) {
      // A plane keeps all its dimensions, and with them its place.
      std::vector<GridAxis> &axes = frames.emplace_back(component.axes);
      const StoredField *own = component.stored.field;
      if (axes.empty() && field)
        axes = {{"index", 0, 1, (own ? own : field)->shape[0], 0}};
      record.dims.push_back(transformed(axes, &GridAxis::stored));
      record.shapes.push_back(transformed(
          axes, [](const GridAxis &axis) { return uint64_t(axis.count); }));
    }
    // A vector that is one field has one `position` for all its components.
    if (const Attribute *position = findIn(record.attributes, "position"))
      for (AttributeList &own : record.ofComponents)
        addDefaults(own, {*position});
    std::erase_if(record.attributes, [](const Attribute &attribute) {
      return attribute.name == "position";
    });

    if (field &&
        (!field->cut.empty() || !findIn(record.attributes, "gridSpacing")))
      placeMesh(record, frames);
    for (size_t i = 0; i < frames.size(); ++i)
      addDefaults(record.ofComponents[i],
                  {Attribute::ofNumbers(
                      "position", std::vector<double>(frames[i].size()))});
    if (extensions & picExtension)
      addDefaults(record.attributes,
                  {Attribute::ofText("fieldSmoothing", "none")});
    writeRecord(group, names.take(plainName(quantity.path)), record);
  }

  void placeMesh(Record &record, std::vector<std::vector<GridAxis>> frames) {
    const Quantity &quantity = record.quantity;
    bool isUneven = false;
    for (std::vector<GridAxis> &axes : frames) {
      // In the geometry thetaMode, the first dimension counts the modes.
      if (const Attribute *kind = findIn(record.attributes, "geometry");
          kind && kind->text() == "thetaMode" && axes.size() == spaceDims)
        axes.erase(axes.begin());
      for (GridAxis &axis : axes)
        if (!axis.uneven.empty()) {
          axis = {axis.label};
          isUneven = true;
        }
    }
    if (isUneven)
      warnings.push_back("openPMD has no uneven axes, so " +
                         quote(quantity.path) +
                         " has the geometry 'other', and its coordinates are "
                         "meshes of their own");
    std::vector<double> spacing = transformed(frames[0], &GridAxis::spacing),
                        offset = transformed(frames[0], &GridAxis::first);
    auto positionOf = [&](const std::vector<GridAxis> &axes, size_t d) {
      return axes[d].first == offset[d]
                 ? 0
                 : (axes[d].first - offset[d]) / spacing[d];
    };
    for (const std::vector<GridAxis> &axes : frames)
      for (size_t d = 0; d < axes.size(); ++d)
        if (positionOf(axes, d) < 0)
          offset[d] = axes[d].first;
    for (size_t i = 0; i < frames.size(); ++i)
      record.ofComponents[i] = overridden(
          record.ofComponents[i],
          {Attribute::ofNumbers(
              "position", transformed(countTo(offset.size()), [&](size_t d) {
                return positionOf(frames[i], d);
              }))});
    record.attributes =
        overridden(record.attributes,
                   {Attribute::ofText("dataOrder", "C"),
                    Attribute::ofText(
                        "axisLabels",
                        join(transformed(frames[0], &GridAxis::label), "\n")),
                    Attribute::ofNumbers("gridSpacing", spacing),
                    Attribute::ofNumbers("gridGlobalOffset", offset),
                    real("gridUnitSI", 1)});
    addDefaults(record.attributes,
                {Attribute::ofText("geometry",
                                   quantity.kind == FieldKind::Grid && !isUneven
                                       ? "cartesian"
                                       : "other")});
  }

  void writeParticleRecord(hid_t group, const std::string &name,
                           const Quantity &quantity, uint64_t count) {
    Record record =
        recordOf(quantity, name == "position" || name == "positionOffset");
    record.shapes.assign(record.columns.size(), {count});
    record.dims.assign(record.columns.size(), {0});
    if (extensions & picExtension)
      addDefaults(record.attributes,
                  {integer("macroWeighted", 0), real("weightingPower", 0)});
    writeRecord(group, name, record);
  }

  void writeSpecies(hid_t group, const Species &species) {
    uint64_t count = species.anyField->shape[0];
    Names names;
    names.take("particlePatches");
    const Quantity *own = species.find("position");
    bool isOwnPosition = own && own->isGroup() && !species.position.empty() &&
                         species.position[0].path == own->components[0].path;
    if (species.position.empty()) {
      warnings.push_back(noPositions(species) + ", which openPMD demands");
    } else {
      Quantity position{"", FieldKind::Records, species.position},
          offset = position;
      for (Component &zero : offset.components)
        zero = {.label = zero.label};
      if (!isOwnPosition)
        writeParticleRecord(group, names.take("position"), position, count);
      if (!isOwnPosition || !species.find("positionOffset"))
        writeParticleRecord(group, names.take("positionOffset"), offset, count);
    }
    for (const Quantity &quantity : species.quantities)
      if (isOwnPosition ||
          std::ranges::count(species.position, quantity.components[0].path,
                             &Component::path) == 0)
        writeParticleRecord(
            group, names.take(plainName(species.shortName(quantity.path))),
            quantity, count);
    if (species.group.empty())
      return;
    if (std::optional<ParticlePatches> patches =
            ParticlePatches::of(step, species))
      writePatches(makeGroup(group, "particlePatches"),
                   species.group + "/particlePatches", *patches);
    carried.takeBelow(species.group + "/particlePatches");
    describe(group, carried.takeBelow(species.group));
  }

  void writePatches(hid_t group, const std::string &path,
                    const ParticlePatches &patches) {
    auto attributesOf = [&](const std::string &name, bool isLength) {
      AttributeList own = carried.take(childOf(path, name));
      addDefaults(own, {Attribute::ofNumbers("unitDimension",
                                             UnitDimension{double(isLength)})});
      return own;
    };
    for (auto [name, list] : {std::pair{"numParticles", &patches.counts},
                              {"numParticlesOffset", &patches.firstRecords}})
      describe(writeList(group, name, ScalarType::U64, *list),
               overridden(attributesOf(name, false), {real("unitSI", 1)}));
    using Side = ParticlePatches::Side;
    for (auto [name, given, made] :
         {std::tuple{"offset", &Side::givenOffset, &Side::offset},
          {"extent", &Side::givenExtent, &Side::extent}}) {
      Handle record = makeGroup(group, name);
      describe(record, attributesOf(name, true));
      for (const Side &side : patches.sides) {
        const std::optional<Column> &column = side.*given;
        std::string unit = join({path, name, side.label, "unitSI"}, "/");
        describe(column && column->field
                     ? copyColumns(step.source, {&*column, 1}, {0}, record,
                                   side.label)
                     : writeList(record, side.label, ScalarType::F64,
                                 column ? std::vector(patches.counts.size(),
                                                      column->offset)
                                        : side.*made),
                 {real("unitSI", column ? step.number(unit).value_or(1) : 1)});
      }
    }
  }

  const StepContents &step;
  const Quantities &quantities;
  CarriedAttributes carried;
  uint32_t extensions;
  std::vector<std::string> warnings;
};

} // namespace

std::vector<std::string> writeOpenPmd(const StepContents &step,
                                      const Quantities &quantities,
                                      const std::string &service,
                                      hid_t target) {
  return OpenPmdWriter(step, quantities).write(service, target);
}

} // namespace ds
