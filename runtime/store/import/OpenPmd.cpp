// An openPMD series in HDF5. Its steps get the names and attributes that the
// ADIOS2 engine gives to the same series.
#include "runtime/model/MeshAxes.h"
#include "runtime/model/Paths.h"
#include "runtime/store/import/Importers.h"
#include "runtime/support/Text.h"

#include <charconv>

namespace ds {
namespace {

using hdf5::Handle;

std::string textOf(hid_t owner, const char *name) {
  std::optional<Attribute> found =
      H5Aexists(owner, name) > 0 ? readAttribute(owner, name) : std::nullopt;
  return std::string(found ? found->text() : "");
}

/// With a slash first, and none last.
std::string below(const std::string &group, const std::string &relative) {
  std::string path = (Path("/") / group / relative / "").lexically_normal();
  return path.substr(0, std::max<size_t>(path.size() - 1, 1));
}

class IterationReader {
public:
  IterationReader(hid_t file, std::string base, std::optional<int64_t> number)
      : file(file), base(std::move(base)), number(number) {}

  Expected<InputFile> read() && {
    attributes.add(file, "openPMD");
    Handle iteration = open(base);
    if (base != "/")
      attributes.addOfStep(iteration);
    if (!number && H5Aexists(iteration, "snapshot") > 0)
      number = readNumber(iteration, "snapshot");
    step.step = number;
    Status done = readMeshes();
    if (done)
      done = readParticles();
    if (!done)
      return done.error();
    attributes.finish();
    return std::move(step);
  }

private:
  Handle open(const std::string &path) const {
    return Handle(H5Oopen(file, path.c_str(), H5P_DEFAULT));
  }

  /// Empty if the iteration has no such group.
  std::string groupNamedBy(const char *attribute) const {
    std::string relative = textOf(file, attribute),
                path = below(base, relative);
    return !relative.empty() && (path == "/" || hdf5::exists(file, path)) ? path
                                                                          : "";
  }

  /// A constant component is a group with only attributes.
  Status readRecord(const std::string &path, const std::string &name,
                    const std::optional<std::string> &species) {
    Handle record = open(path);
    if (H5Iget_type(record) == H5I_DATASET) {
      Expected<bool> added = importDataset(file, path, name, species, step);
      if (added && *added)
        attributes.add(record, name);
      return added ? Status() : added.error();
    }
    attributes.add(record, name);
    if (species && attributes.find(name + "/shape"))
      constants.push_back(name);
    for (const std::string &leaf : hdf5::listLinks(file, path))
      if (std::string inner = childOf(name, leaf); checkFieldName(inner))
        if (Status done = readRecord(below(path, leaf), inner, species); !done)
          return done;
    return {};
  }

  Status readMeshes() {
    std::string meshes = groupNamedBy("meshesPath");
    if (meshes.empty())
      return {};
    attributes.add(open(meshes), "openPMD/meshes");
    for (const std::string &name : hdf5::listLinks(file, meshes))
      if (Status done = readRecord(below(meshes, name), name, {}); !done)
        return done;
    for (const InputField &mesh : step.fields)
      place(mesh.field.name, mesh.shape.size());
    return {};
  }

  void place(const std::string &name, size_t dims) {
    MeshAxes axes(
        name,
        [&](const std::string &wanted) {
          const Attribute *found = attributes.find(wanted);
          return std::string(found ? found->text() : "");
        },
        [&](const std::string &wanted) {
          const Attribute *found = attributes.find(wanted);
          auto numbers = found ? found->numbers() : std::vector<double>();
          return std::vector<long double>(numbers.begin(), numbers.end());
        });
    if (axes.origin.size() != dims)
      return;
    attributes.put(Attribute::ofText(name + "/dimensions", axes.dimensions));
    attributes.put(Attribute::ofNumbers(name + "/origin", axes.origin));
    attributes.put(Attribute::ofNumbers(name + "/spacing", axes.spacing));
  }

  Status readParticles() {
    std::string particles = groupNamedBy("particlesPath");
    if (particles.empty())
      return {};
    // In the extension BeamPhysics, that group is itself the one species.
    if (hdf5::exists(file, below(particles, "position"))) {
      if (particles != "/")
        attributes.add(open(particles), "");
      return readSpecies(particles, "");
    }
    attributes.add(open(particles), "openPMD/particles");
    for (const std::string &name : hdf5::listLinks(file, particles)) {
      attributes.add(open(below(particles, name)), name);
      if (Status done = readSpecies(below(particles, name), name); !done)
        return done;
    }
    return {};
  }

  Status readSpecies(const std::string &path, const std::string &species) {
    size_t before = step.fields.size();
    // A filter makes the patches false, and `ds convert` works them out anew.
    for (const std::string &name : hdf5::listLinks(file, path))
      if (Status done = name == "particlePatches"
                            ? Status()
                            : readRecord(below(path, name),
                                         childOf(species, name), species);
          !done)
        return done;
    bool hasData = step.fields.size() > before;
    for (const std::string &name : std::exchange(constants, {})) {
      if (!hasData)
        makeField(name, species);
      attributes.erase(name + "/shape");
    }
    return {};
  }

  /// A species needs a field to have a count. With no particles, openPMD writes
  /// each array as the constant 0; with one, all its components may be
  /// constant.
  void makeField(const std::string &name, const std::string &species) {
    const Attribute *value = attributes.find(name + "/value");
    std::vector<double> shape = attributes.find(name + "/shape")->numbers();
    if (!value || value->numbers().size() != 1 || shape.size() != 1 ||
        !(shape[0] >= 0 && shape[0] < 0x1p53))
      return;
    if (!isWithin(name, childOf(species, "position")) &&
        (shape[0] > 0 || value->numbers()[0] != 0 ||
         isWithin(name, childOf(species, "positionOffset"))))
      return;
    step.fields
        .emplace_back(
            importedField({name, value->type}, {int64_t(shape[0])}, species))
        .constant = value->value;
    attributes.erase(name + "/value");
  }

  const hid_t file;
  const std::string base;
  std::optional<int64_t> number;
  InputFile step;
  InputAttributes attributes{step};
  std::vector<std::string> constants;
};

/// The groups that are iterations, by their numbers if they have any.
std::map<std::optional<int64_t>, std::string> findIterations(hid_t file) {
  std::string pattern = textOf(file, "basePath");
  size_t mark = pattern.find("%T");
  std::string parent = below(pattern.substr(0, mark), "");
  if (parent != "/" && !hdf5::exists(file, parent))
    return {};
  if (mark == std::string::npos ||
      textOf(file, "iterationEncoding") == "variableBased")
    return {{std::nullopt, parent}};
  std::map<std::optional<int64_t>, std::string> found;
  for (const std::string &name : hdf5::listLinks(file, parent)) {
    int64_t number = -1;
    const char *end = name.data() + name.size();
    if (std::from_chars(name.data(), end, number).ptr == end && number >= 0)
      found[number] = below(parent, name + pattern.substr(mark + 2));
  }
  return found;
}

} // namespace

ImportedSteps importOpenPmd(hid_t file) {
  std::vector<InputFile> steps;
  for (const auto &[number, base] : findIterations(file)) {
    Expected<InputFile> step = IterationReader(file, base, number).read();
    if (!step)
      return step.error();
    steps.push_back(std::move(*step));
  }
  return steps;
}

} // namespace ds
