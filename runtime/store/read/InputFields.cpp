#include "runtime/store/read/InputFields.h"

#include "runtime/model/Block.h"
#include "runtime/model/Paths.h"
#include "runtime/model/Vectors.h"
#include "runtime/store/GhostCells.h"
#include "runtime/store/Holes.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

using hdf5::Handle;

/// Adds a field for each number, or array of numbers, in `type`.
void addLeaves(hid_t type, InputField leaf, InputFile &input) {
  H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_COMPOUND && leaf.field.components == 1) {
    for (int i = 0; i < H5Tget_nmembers(type); ++i) {
      char *name = H5Tget_member_name(type, i);
      InputField member = leaf;
      member.members.emplace_back(name);
      H5free_memory(name);
      addLeaves(Handle(H5Tget_member_type(type, i)), std::move(member), input);
    }
    return;
  }
  if (kind == H5T_ARRAY) {
    Handle element(H5Tget_super(type));
    leaf.field.components *= H5Tget_size(type) / H5Tget_size(element);
    return addLeaves(element, std::move(leaf), input);
  }
  std::optional<ScalarType> scalar = hdf5::scalarTypeOf(type);
  if (!scalar) {
    input.skipped.push_back(
        (leaf.members.empty()
             ? ""
             : "the member " + quote(join(leaf.members, ".")) + " of ") +
        "the dataset " + quote(leaf.field.name) + " is not numbers");
    return;
  }
  leaf.field.type = *scalar;
  input.fields.push_back(std::move(leaf));
}

/// A member goes by its own name, unless another field has that too.
Status nameMembers(std::vector<InputField> &fields) {
  std::vector<std::string> plain;
  for (const InputField &each : fields)
    plain.push_back(each.members.empty() ? each.field.name
                                         : join(each.members, "."));
  for (size_t i = 0; i < fields.size(); ++i) {
    std::string &name = fields[i].field.name;
    if (!fields[i].members.empty())
      name = std::ranges::count(plain, plain[i]) > 1 || plain[i] == "ds"
                 ? name + "." + plain[i]
                 : plain[i];
    if (Status named = checkFieldName(name); !named)
      return named;
  }
  return {};
}

/// The last dimension, if there is one after `dims`, is the components.
bool splitComponents(InputField &field, size_t dims) {
  if (field.shape.size() == dims)
    return true;
  uint64_t components = field.shape.back() * uint64_t{field.field.components};
  if (field.shape.size() != dims + 1 || components == 0 ||
      components > UINT32_MAX)
    return false;
  field.field.components = components;
  field.shape.pop_back();
  return true;
}

/// Reads NAME in /ds/grids, or in one of the folders like it.
Status readPatches(hid_t file, const std::string &path, InputField &field) {
  const Error malformed{path + " does not describe " + quote(field.field.name)};
  Handle table(H5Dopen2(file, path.c_str(), H5P_DEFAULT));
  std::vector<uint64_t> shape = hdf5::shapeOf(Handle(H5Dget_space(table)));
  size_t dims = shape.size() == 2 ? shape[1] / 2 : 0;
  if (dims == 0 || shape[1] % 2 == 0 || !splitComponents(field, dims) ||
      (field.kind != FieldKind::Grid && dims != 1))
    return malformed;
  auto rows = hdf5::readTable<int64_t>(file, path, H5T_NATIVE_INT64);
  Domain all{field.shape};
  for (const int64_t *row = rows.data(); row != rows.data() + rows.size();
       row += shape[1]) {
    Patch &patch = all.patches.emplace_back();
    for (size_t d = 0; d < dims; ++d)
      patch.push_back({row[1 + d], row[1 + dims + d]});
    field.patches.push_back({int32_t(row[0]), patch});
  }
  if (!all.validate(UINT64_MAX) ||
      !std::ranges::is_sorted(field.patches, {}, &RankPatch::rank))
    return malformed;
  if (H5Aexists(table, "slice") > 0) {
    Handle attribute(H5Aopen(table, "slice", H5P_DEFAULT));
    Shape cut(std::max<hssize_t>(
        H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))), 0));
    H5Aread(attribute, H5T_NATIVE_INT64, cut.data());
    for (size_t i = 0; i + 4 <= cut.size(); i += 4)
      field.cut.push_back({cut[i], cut[i + 1], cut[i + 2], cut[i + 3] != 0});
  }
  if (needsFill(field))
    readFill(Handle(H5Dopen2(file, field.dataset.c_str(), H5P_DEFAULT)), field);
  return {};
}

/// The way through all parts takes a descriptor for each.
std::string shortestWayTo(hid_t file, const std::string &path) {
  return hdf5::exists(file, partsRoot + path) ? partsRoot + path : path;
}

Expected<InputField> describeInternal(hid_t file, const Field &field) {
  InputField array{{field, FieldKind::Array},
                   shortestWayTo(file, "/" + field.name)};
  std::vector<uint64_t> shape = hdf5::shapeOf(Handle(H5Dget_space(
      Handle(H5Dopen2(file, array.dataset.c_str(), H5P_DEFAULT)))));
  array.shape = {shape.empty() ? 0 : int64_t(shape[0])};
  array.patches = {{0, wholeOf(array.shape)}};
  if (shape != array.datasetShape())
    return Error{array.dataset + " has the wrong shape"};
  return array;
}

Status describeGhosts(hid_t file, InputFile &input) {
  std::vector<std::string> dropped =
      hdf5::readNames(file, "/ds/dropped_ghosts");
  bool mayHaveSome = hdf5::exists(file, "/ds/ghosts");
  for (InputField &grid : input.fields) {
    const auto &[name, type, components] = grid.field;
    if (std::ranges::count(dropped, name) > 0)
      grid.ghosts = StoredGhosts::Dropped;
    if (grid.ghosts == StoredGhosts::Dropped || !mayHaveSome ||
        !hdf5::exists(file, shortestWayTo(file, "/" + ghostCellsName(name))))
      continue;
    for (const Field &field : {Field{ghostWidthsName(name), ScalarType::I64,
                                     uint32_t(2 * grid.shape.size())},
                               Field{ghostCellsName(name), type, components}}) {
      Expected<InputField> array = describeInternal(file, field);
      if (!array)
        return array.error();
      input.internalFields.push_back(std::move(*array));
    }
    if (input.internalFields.back().shape[0] > 0)
      grid.ghosts = StoredGhosts::Kept;
  }
  return {};
}

void makeGrid(InputField &field) {
  field.kind = FieldKind::Grid;
  if (ownedCells(wholeOf(field.shape)) > 0)
    field.patches = {{0, wholeOf(field.shape)}};
}

Status classify(hid_t file, const InputOptions &options, InputFile &input) {
  std::vector<InputField *> flat;
  bool hasGrids = false;
  for (InputField &field : input.fields) {
    bool hasTable = false;
    for (auto [kind, folder] :
         {std::pair{FieldKind::Grid, "/ds/grids/"},
          {FieldKind::Array, "/ds/arrays/"},
          {FieldKind::Records, "/ds/records/"},
          {FieldKind::Records, "/ds/ungrouped_records/"}}) {
      if (!options.group.empty() ||
          !hdf5::exists(file, folder + field.field.name))
        continue;
      hasTable = true;
      field.kind = kind;
      if (kind == FieldKind::Records)
        field.group = folder == std::string_view("/ds/records/")
                          ? groupOf(field.field.name)
                          : "";
      if (Status read = readPatches(file, folder + field.field.name, field);
          !read)
        return read;
    }
    if (hasTable)
      continue;
    hasGrids |= field.shape.size() > 2;
    if (field.shape.size() > 2 || (options.allGrids && input.run.empty()) ||
        (field.shape.size() == 2 && field.shape[1] == 0))
      makeGrid(field);
    else
      flat.push_back(&field);
  }
  auto isKept = [&](const InputField *field) {
    return std::ranges::count(options.kept, field->field.name) > 0;
  };
  auto model = std::ranges::max_element(flat, {}, [&](const InputField *field) {
    return isKept(field) ? field->shape[0] : -1;
  });
  bool hasModel = model != flat.end() && isKept(*model);
  auto isOdd = [&](const InputField *field) {
    return field->shape[0] != (hasModel ? *model : flat[0])->shape[0];
  };
  auto odd = std::ranges::find_if(flat, isOdd);
  if (odd != flat.end() && !hasGrids && !hasModel)
    return Error{"the dataset " + quote((*odd)->field.name) + " has " +
                 plural((*odd)->shape[0], "record") + ", but " +
                 quote(flat[0]->field.name) + " has " +
                 std::to_string(flat[0]->shape[0]) +
                 "; choose the records with --keep, or if they are grids, say "
                 "so with --grids"};
  // Beside grids, those of unlike lengths are such as the axes' coordinates.
  for (InputField *field : flat)
    if ((hasModel ? isOdd(field) : odd != flat.end()) ||
        !splitComponents(*field, 1))
      makeGrid(*field);
    else
      field->group = "";
  return {};
}

/// Whether another program's group is a vector, such as `momentum/x`, or a
/// constant of openPMD's.
bool isQuantity(hid_t file, const std::string &path) {
  std::vector<std::string> links = hdf5::listLinks(file, path);
  if (links.empty())
    return H5Aexists_by_name(file, path.c_str(), "value", H5P_DEFAULT) > 0;
  return std::ranges::all_of(links, [](const std::string &link) {
    return std::ranges::count(vectorComponents, link) > 0;
  });
}

/// `parent` is a group of one of our files' fields, or empty.
Status addDatasets(hid_t file, const std::string &parent,
                   const InputOptions &options, InputFile &input,
                   InputAttributes &attributes) {
  std::string folder = "/" + options.group + (options.group.empty() ? "" : "/");
  for (const std::string &link : hdf5::listLinks(file, folder + parent)) {
    std::string name = childOf(parent, link);
    if (name == "ds")
      continue;
    std::string path = shortestWayTo(file, folder + name);
    Handle dataset(H5Oopen(file, path.c_str(), H5P_DEFAULT));
    if (!dataset.valid() || H5Iget_type(dataset) != H5I_DATASET) {
      // In another program's file, a link may lead nowhere.
      if (std::optional<std::string> failure = hdf5::takeFailure();
          failure && (input.hasChecksums || !input.run.empty()))
        return Error{"in " + quote(name) + ": " + *failure};
      bool isGroup = dataset.valid() && H5Iget_type(dataset) == H5I_GROUP;
      if (isGroup && name == "VTKHDF" && !input.run.empty())
        continue;
      // A path that is too long for a field has gone round in a circle.
      if (isGroup && checkFieldName(name) &&
          (!input.run.empty() || isQuantity(file, path))) {
        attributes.add(
            Handle(H5Oopen(file, (folder + name).c_str(), H5P_DEFAULT)), name);
        if (Status added = addDatasets(file, name, options, input, attributes);
            !added)
          return added;
        continue;
      }
      input.skipped.push_back(quote(name) + " is not a dataset" +
                              (isGroup && input.run.empty()
                                   ? " but a group, which --group can choose"
                                   : ""));
      continue;
    }
    std::vector<uint64_t> shape = hdf5::shapeOf(Handle(H5Dget_space(dataset)));
    if (shape.empty() || shape.size() > maxDims + !input.run.empty()) {
      input.skipped.push_back("the dataset " + quote(name) +
                              " is not an array of 1 to " +
                              plural(maxDims, "dimension"));
      continue;
    }
    size_t before = input.fields.size();
    addLeaves(Handle(H5Dget_type(dataset)),
              {{.field = {name}, .shape = {shape.begin(), shape.end()}}, path},
              input);
    Status readable =
        input.fields.size() > before ? checkFilters(dataset, name) : Status();
    if (!readable &&
        (options.kept.empty() || std::ranges::count(options.kept, name) > 0))
      return readable.error();
    if (!readable) {
      input.fields.resize(before);
      input.skipped.push_back(readable.error().message);
    }
    if (input.fields.size() > before && input.fields.back().members.empty())
      attributes.add(dataset, name);
  }
  return {};
}

} // namespace

Status checkFilters(hid_t dataset, const std::string &name) {
  Handle properties(H5Dget_create_plist(dataset));
  for (int i = 0; i < H5Pget_nfilters(properties); ++i) {
    std::array<char, 64> label{};
    H5Z_filter_t filter =
        H5Pget_filter2(properties, i, nullptr, nullptr, nullptr, label.size(),
                       label.data(), nullptr);
    if (H5Zfilter_avail(filter) <= 0) {
      hdf5::takeFailure();
      return Error{"the dataset " + quote(name) + " needs HDF5's filter " +
                   std::to_string(filter) + " (" + label.data() +
                   "), which is not in $HDF5_PLUGIN_PATH; Python's package "
                   "hdf5plugin has many"};
    }
  }
  return {};
}

Status checkGroups(const InputFile &input) {
  std::map<std::string_view, const InputField *> firsts;
  for (const InputField &field : input.fields)
    if (const InputField *first =
            field.group ? firsts.try_emplace(*field.group, &field).first->second
                        : &field;
        first->shape != field.shape || first->patches != field.patches)
      return Error{"the records of " + quote(field.field.name) +
                   " are not those of " + quote(first->field.name)};
  return {};
}

std::string describeGroups(const Path &path, const std::string &group) {
  constexpr size_t mostGroups = 12, mostNames = 8, mostVisits = 1000;
  Expected<Handle> file = hdf5::openFile(path);
  std::string listing;
  std::vector<std::string> groups = {Path("/") / group};
  for (size_t i = 0, shown = 0;
       file && i < std::min(groups.size(), mostVisits) && shown <= mostGroups;
       ++i) {
    std::vector<std::string> names;
    for (const std::string &link : hdf5::listLinks(*file, groups[i])) {
      std::string inner = Path(groups[i]) / link;
      Handle object(H5Oopen(*file, inner.c_str(), H5P_DEFAULT));
      if (object.valid() && H5Iget_type(object) == H5I_GROUP) {
        groups.push_back(inner);
      } else if (object.valid() && names.size() <= mostNames) {
        auto shape = hdf5::shapeOf(Handle(H5Dget_space(object)));
        names.push_back(names.size() == mostNames
                            ? "..."
                            : quote(link) + " " +
                                  describe(Shape(shape.begin(), shape.end())));
      }
    }
    if (i > 0 && !names.empty())
      listing += ++shown > mostGroups
                     ? "\n  and more"
                     : "\n  " + quote(groups[i]) + " has " + join(names);
  }
  return "it has no records or grids of numbers in " + quote(groups[0]) +
         (listing.empty() ? "" : "; choose a group with --group:" + listing);
}

Status describeFields(hid_t file, const InputOptions &options, InputFile &input,
                      InputAttributes &attributes) {
  Status done = addDatasets(file, "", options, input, attributes);
  if (done)
    done = nameMembers(input.fields);
  // HDF5 lists "a/x" before "a.b".
  if (done && !input.run.empty())
    std::ranges::sort(input.fields, {}, [](const InputField &each) {
      return std::string_view(each.field.name);
    });
  if (done)
    done = classify(file, options, input);
  if (done)
    done = checkGroups(input);
  if (done && options.group.empty() && !options.ignoresGhosts)
    done = describeGhosts(file, input);
  return done;
}

} // namespace ds
