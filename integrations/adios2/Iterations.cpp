#include "Iterations.h"

#include "runtime/model/MeshAxes.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>

namespace ds::adios {
namespace {

constexpr std::string_view basePath = "/data/";
/// Below this, openPMD-api notes the last step in which it wrote each group.
constexpr std::string_view groupTable = "__openPMD_groups";
/// Where a step file has the attributes of the series.
constexpr std::string_view seriesGroup = "openPMD";

std::string_view ownerOf(std::string_view name) {
  size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view topOf(std::string_view name) {
  return name.substr(0, name.find('/'));
}

bool removePrefix(std::string_view &text, std::string_view prefix) {
  if (!text.starts_with(prefix))
    return false;
  text.remove_prefix(prefix.size());
  return true;
}

template <class T>
std::vector<long double> numbersAs(const Value &value) {
  std::vector<T> own(value.count);
  value.bytes.copy(reinterpret_cast<char *>(own.data()),
                   own.size() * sizeof(T));
  return {own.begin(), own.end()};
}

class Attributes {
public:
  explicit Attributes(const std::map<std::string, Value> &all) : all(all) {}

  std::string text(const std::string &name, const char *usual = "") const {
    auto found = all.find(name);
    return found == all.end() ? usual : found->second.bytes;
  }

  /// None if it is absent, or is of a type that openPMD has for no number here.
  std::vector<long double> numbers(const std::string &name) const {
    auto found = all.find(name);
    switch (found == all.end() ? DS_CHAR : found->second.type) {
    case DS_F32:
      return numbersAs<float>(found->second);
    case DS_F64:
      return numbersAs<double>(found->second);
    case DS_I32:
    case DS_U32:
      return numbersAs<int32_t>(found->second);
    case DS_I64:
    case DS_U64:
      return numbersAs<int64_t>(found->second);
    default:
      return {};
    }
  }

private:
  const std::map<std::string, Value> &all;
};

void addGeometry(const std::string &name, const Variable &mesh,
                 std::map<std::string, Value> &all) {
  Attributes given(all);
  MeshAxes axes(
      name, [&](const std::string &wanted) { return given.text(wanted); },
      std::bind_front(&Attributes::numbers, &given));
  if (mesh.isComplex)
    axes.add("component");
  if (axes.origin.size() != mesh.shape.size())
    return;
  all[name + "/dimensions"] = Value::ofText(axes.dimensions);
  for (auto [leaf, values] :
       {std::pair{"/origin", &axes.origin}, {"/spacing", &axes.spacing}})
    all[name + leaf] = {DS_F64,
                        values->size(),
                        {reinterpret_cast<const char *>(values->data()),
                         values->size() * sizeof(double)}};
}

/// Records that all have one value.
Variable repeated(const Value &value, size_t count) {
  auto cells = std::make_shared<std::vector<std::byte>>();
  for (size_t i = 0; i < count; ++i)
    for (char byte : value.bytes)
      cells->push_back(std::byte(byte));
  Block block = Block::ofCount({count});
  block.data = cells->data();
  block.own = std::move(cells);
  return {adios2::ShapeID::JoinedArray,
          value.type,
          value.bytes.size(),
          false,
          Form::Records,
          {adios2::JoinedDim},
          {std::move(block)}};
}

/// One iteration, as its names are translated.
class Iteration {
public:
  Iteration(std::string meshes, std::string particles)
      : meshesPath(std::move(meshes)), particlesPath(std::move(particles)) {}

  /// These take a name from the iteration on.
  void addVariable(std::string_view name, Variable variable) {
    if (removePrefix(name, meshesPath)) {
      meshes.emplace_back(name);
    } else if (removePrefix(name, particlesPath)) {
      std::string_view record = name.substr(topOf(name).size());
      variable.form = Form::Records;
      // A filter makes the counts false, so `ds convert` works them out anew.
      if (record.starts_with("/particlePatches/numParticles"))
        return;
      if (record.starts_with("/particlePatches/")) {
        variable.form = Form::List;
        std::ranges::sort(variable.blocks, {}, &Block::start);
        if (std::ranges::none_of(variable.blocks, &Block::cells))
          return;
      } else {
        speciesWithData.emplace(topOf(name));
      }
    }
    contents.variables.emplace(name, std::move(variable));
  }

  void addAttribute(std::string_view name, const Value &value) {
    bool isMesh = removePrefix(name, meshesPath);
    bool isParticle = !isMesh && removePrefix(name, particlesPath);
    std::string stored(name);
    if ((isMesh || isParticle) && ownerOf(name).empty())
      stored = std::string(seriesGroup) +
               (isMesh ? "/meshes/" : "/particles/") + stored;
    else if (isParticle && name.ends_with("/shape") &&
             ownerOf(name) != topOf(name))
      particleConstants.emplace_back(ownerOf(name));
    contents.attributes[stored] = value;
  }

  Contents finish(bool isFirstRank) && {
    // An ADIOS2 attribute stays, even once its constant has become an array.
    for (const auto &[name, variable] : contents.variables)
      for (const char *leaf : {"/value", "/shape"})
        contents.attributes.erase(name + leaf);
    for (const std::string &name : meshes)
      addGeometry(name, contents.variables.at(name), contents.attributes);
    for (const std::string &name : particleConstants) {
      if (!speciesWithData.contains(std::string(topOf(name))))
        makeField(name, isFirstRank);
      // A filter makes it false.
      contents.attributes.erase(name + "/shape");
    }
    return std::move(contents);
  }

private:
  /// A species needs a field to have a count. With no particles, openPMD writes
  /// each array as the constant 0; with one, all its components may be
  /// constant.
  void makeField(const std::string &name, bool isFirstRank) {
    auto value = contents.attributes.find(name + "/value");
    auto shape = Attributes(contents.attributes).numbers(name + "/shape");
    if (value == contents.attributes.end() || value->second.count != 1 ||
        shape.size() != 1)
      return;
    std::string_view record =
        topOf(std::string_view(name).substr(topOf(name).size() + 1));
    bool isZero =
        value->second.bytes.find_first_not_of('\0') == std::string::npos;
    if (record != "position" &&
        (shape[0] > 0 || !isZero || record == "positionOffset" ||
         record == "particlePatches"))
      return;
    contents.variables.emplace(
        name, repeated(value->second, isFirstRank ? size_t(shape[0]) : 0));
    contents.attributes.erase(value);
  }

  const std::string meshesPath, particlesPath;
  Contents contents;
  std::vector<std::string> meshes, particleConstants;
  std::set<std::string> speciesWithData;
};

class Splitter {
public:
  Splitter(Contents all, int64_t next)
      : step(std::move(all)), given(step.attributes),
        snapshots(given.numbers("/data/snapshot")),
        isVariableBased(given.text("/iterationEncoding") == "variableBased"),
        only(snapshots.empty() ? next : int64_t(snapshots.back())) {
    step.attributes.merge(step.values);
  }

  std::map<int64_t, Contents> split(bool isFirstRank) && {
    for (const auto &[name, variable] : step.variables)
      if (auto [number, rest] = locate(name); number)
        iteration(*number).addVariable(rest, variable);
    // An iteration after these has been described, but not yet written.
    int64_t last =
        snapshots.empty() ? INT64_MAX : int64_t(std::ranges::max(snapshots));
    for (const auto &[name, value] : step.attributes)
      if (auto [number, rest] = locate(name);
          number && (*number <= last || iterations.contains(*number)) &&
          rest != "snapshot" && isCurrent(name))
        iteration(*number).addAttribute(rest, value);
    if (iterations.empty() && !step.variables.empty())
      iteration(only);

    std::map<int64_t, Contents> all;
    for (auto &[number, each] : iterations)
      addSeries(all[number] = std::move(each).finish(isFirstRank));
    return all;
  }

private:
  std::pair<std::optional<int64_t>, std::string_view>
  locate(std::string_view name) const {
    std::optional<int64_t> number = isVariableBased ? only : iterationIn(name);
    if (!removePrefix(name, basePath) || !number)
      return {};
    return {number,
            isVariableBased ? name : name.substr(topOf(name).size() + 1)};
  }

  /// In the variable-based encoding, those of earlier iterations are all there.
  bool isCurrent(std::string_view name) const {
    std::string table(groupTable), owner(ownerOf(name));
    return !isVariableBased || step.variables.contains(owner) ||
           given.numbers(table + owner) == given.numbers(table + "/data");
  }

  Iteration &iteration(int64_t number) {
    return iterations
        .try_emplace(number, given.text("/meshesPath", "meshes/"),
                     given.text("/particlesPath", "particles/"))
        .first->second;
  }

  /// What belongs to no iteration goes into each.
  void addSeries(Contents &contents) const {
    for (const auto &[name, value] : step.attributes)
      if (!locate(name).first && !name.starts_with("__") &&
          name != "/data/snapshot")
        contents.attributes[std::string(seriesGroup) + "/" + name] = value;
    for (const auto &[name, variable] : step.variables)
      if (!locate(name).first)
        contents.variables.emplace(name, variable);
  }

  Contents step;
  const Attributes given;
  const std::vector<long double> snapshots;
  const bool isVariableBased;
  const int64_t only; ///< The iteration of a variable-based step.
  std::map<int64_t, Iteration> iterations;
};

} // namespace

bool isOpenPmd(const Contents &step) {
  return step.attributes.contains("/openPMD") &&
         step.attributes.contains("/basePath");
}

std::optional<int64_t> iterationIn(std::string_view name) {
  removePrefix(name, groupTable);
  int64_t number = -1;
  if (!removePrefix(name, basePath))
    return std::nullopt;
  const char *end = std::from_chars(name.begin(), name.end(), number).ptr;
  return number >= 0 && end != name.end() && *end == '/' ? std::optional(number)
                                                         : std::nullopt;
}

std::map<int64_t, Contents> splitIntoIterations(Contents step, int64_t next,
                                                bool isFirstRank) {
  return Splitter(std::move(step), next).split(isFirstRank);
}

} // namespace ds::adios
