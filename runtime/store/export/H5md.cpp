// H5MD 1.1. Where the count of atoms changes, the places that are left over
// have the fill value of `id`, as the standard has it.
#include "runtime/model/Paths.h"
#include "runtime/store/export/Atoms.h"
#include "runtime/store/export/Carried.h"
#include "runtime/store/export/FieldCopy.h"
#include "runtime/store/export/SeriesFormats.h"
#include "runtime/store/export/Stack.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

using hdf5::Handle;

std::string elementNamed(const std::string &field) {
  static const std::map<std::string, std::string> standard = {
      {"v", "velocity"}, {"f", "force"}, {"type", "species"}, {"q", "charge"}};
  return standard.contains(field) ? standard.at(field) : field;
}

/// That of `path`, or else what LAMMPS's unit style implies. Empty if unknown.
std::string unitOf(const StepContents &step, std::string_view path,
                   const std::string &element) {
  static const std::map<std::string_view, std::map<std::string, std::string>>
      styles = {{"real",
                 {{"position", "Angstrom"},
                  {"time", "fs"},
                  {"velocity", "Angstrom fs-1"},
                  {"force", "kcal mol-1 Angstrom-1"}}},
                {"metal",
                 {{"position", "Angstrom"},
                  {"time", "ps"},
                  {"velocity", "Angstrom ps-1"},
                  {"force", "eV Angstrom-1"}}}};
  for (; !path.empty(); path = parentOf(path))
    if (const Attribute *own = step.attributes.find(path, "units"))
      return std::string(own->text());
  const Attribute *style = step.attributes.find("units");
  auto known = styles.find(style ? style->text() : "");
  return known != styles.end() && known->second.contains(element)
             ? known->second.at(element)
             : "";
}

/// MDAnalysis takes only strings of variable length.
void writeUnit(hid_t dataset, const std::string &unit) {
  if (unit.empty())
    return;
  Handle type = hdf5::stringType(H5T_VARIABLE);
  const char *text = unit.c_str();
  H5Awrite(
      Handle(H5Acreate2(dataset, "unit", type, Handle(H5Screate(H5S_SCALAR)),
                        H5P_DEFAULT, H5P_DEFAULT)),
      type, static_cast<const void *>(&text));
}

class H5mdWriter final : public SeriesSink {
public:
  explicit H5mdWriter(hid_t target) : target(target) {
    Handle about = hdf5::makeGroup(target, "h5md");
    const int32_t version[] = {1, 1};
    writeValues(about, "version", H5T_NATIVE_INT32, 2, version);
    writeLabel(hdf5::makeGroup(about, "author"), "name", "unknown");
    Handle creator = hdf5::makeGroup(about, "creator");
    writeLabel(creator, "name", "Data Services");
    writeLabel(creator, "version", DS_VERSION);
  }

  Status add(const StepContents &step, const Quantities &quantities) override {
    warnOfOthers(quantities, warnings);
    if (quantities.species.empty()) {
      warnings.emplace_back("steps with no records are left out");
      return {};
    }
    for (const Species &species : quantities.species) {
      Expected<Atoms> atoms = Atoms::of(step, species);
      Status added =
          atoms ? addAtoms(step,
                           "particles/" +
                               (species.group.empty() ? "all" : species.group),
                           *atoms)
                : atoms.error();
      if (!added)
        return added;
    }
    addObservables(step);
    return {};
  }

  Status finish() override {
    if (elements.empty())
      return Error{"no step has records"};
    // MDAnalysis looks for each observable at every step.
    for (const auto &[path, element] : elements)
      if (isWithin(path, "observables") && element.step.shape[0] < frames) {
        H5Ldelete(target, path.c_str(), H5P_DEFAULT);
        warnings.push_back("the attribute " + quote(leafOf(path)) +
                           " is left out, since not all steps have it alike");
      }
    return {};
  }

private:
  struct Element {
    Stack value, step, time;
    ScalarType type;
  };

  /// False if it has had another type, or other components.
  bool append(const StepContents &step, const std::string &path,
              ScalarType type, const Shape &shape, const void *values,
              const std::string &unit, bool isPerAtom = false) {
    if (!elements.contains(path)) {
      constexpr int64_t fewestAtomsInChunk = 256, absent = -1;
      hdf5::makeParents(target, path + "/value");
      Shape row = shape;
      if (isPerAtom)
        row[0] = std::max(row[0], fewestAtomsInChunk);
      const Element &made =
          elements
              .emplace(
                  path,
                  Element{
                      Stack(target, path + "/value", type, row,
                            isFloat(type) ? Bytes()
                                          : copyBytes(&absent, sizeof(absent))),
                      Stack(target, path + "/step", ScalarType::I64, {}),
                      Stack(target, path + "/time", ScalarType::F64, {}), type})
              .first->second;
      writeUnit(made.value.dataset, unit);
      writeUnit(made.time.dataset, unitOf(step, "time", "time"));
    }
    Element &element = elements.at(path);
    const Shape &had = element.value.shape;
    if (element.type != type || had.size() != shape.size() + 1 ||
        (had[0] > 0 && !std::equal(shape.begin() + isPerAtom, shape.end(),
                                   had.begin() + 1 + isPerAtom)))
      return false;
    Patch box = wholeOf(shape);
    box.insert(box.begin(), {element.step.shape[0], 1});
    element.value.write(
        box, hdf5::typeFor(isFloat(type) ? ScalarType::F64 : type), values);
    element.step.append(step.step);
    element.time.append(step.number("time").value_or(double(step.step)));
    return true;
  }

  Status addAtoms(const StepContents &step, const std::string &group,
                  const Atoms &atoms) {
    Names names;
    names.take("box");
    std::vector all = {atoms.position};
    all[0].name = "position";
    appendAll(all, atoms.others);
    for (const Atoms::Property &each : all) {
      std::string name = names.take(elementNamed(each.name));
      Shape shape = {atoms.count(), std::ssize(each.columns)};
      shape.resize(1 + (each.columns.size() > 1));
      if (!append(step, childOf(group, name), each.type, shape,
                  atoms.read(each).data(), unitOf(step, each.path, name), true))
        return Error{"the type of " + quote(each.name) + " has changed"};
    }
    std::string box = group + "/box";
    if (!hdf5::exists(target, "/" + box)) {
      Handle made = hdf5::makeGroup(target, box);
      hdf5::writeAttribute(made, "dimension", int64_t{spaceDims});
      writeLabels(
          made, "boundary", transformed(countTo(spaceDims), [&](size_t d) {
            return std::string(
                atoms.cell && atoms.cell->isPeriodic[d] ? "periodic" : "none");
          }));
    }
    if (atoms.cell) {
      auto edges = transformed(countTo(spaceDims),
                               [&](size_t d) { return atoms.cell->edge(d); });
      append(step, box + "/edges", ScalarType::F64, {spaceDims, spaceDims},
             edges.data(), unitOf(step, atoms.position.path, "position"));
    }
    return {};
  }

  /// `cell_lo` is among them, since a box has no corner.
  void addObservables(const StepContents &step) {
    ++frames;
    for (const Attribute &each : step.attributes.all()) {
      std::vector<double> values = each.numbers();
      if (!values.empty() && parentOf(each.name).empty() &&
          each.name != "time" && each.name != "." &&
          (each.name == "cell_lo" || !PeriodicCell::isAttribute(each.name)))
        append(step, "observables/" + each.name, ScalarType::F64,
               Shape(values.size() > 1, std::ssize(values)), values.data(), "");
    }
  }

  const hid_t target;
  std::map<std::string, Element> elements;
  int64_t frames = 0;
};

} // namespace

std::unique_ptr<SeriesSink> makeH5md(hid_t target) {
  return std::make_unique<H5mdWriter>(target);
}

} // namespace ds
