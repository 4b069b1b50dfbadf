#include "runtime/store/InputFile.h"

#include "runtime/format/Text.h"
#include "runtime/store/Hdf5.h"

#include <algorithm>
#include <array>
#include <unistd.h>

namespace ds {
namespace {

using hdf5::Handle;

Error unreadable(const Path &path, const std::string &why) {
  return {"cannot read " + quote(path.native()) + ": " + why};
}

Expected<Handle> openFile(const Path &path) {
  hdf5::beginWork();
  if (access(path.c_str(), R_OK) != 0)
    return systemError("read", path);
  Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, hdf5::fileAccess()));
  if (!file.valid())
    return unreadable(path, "it is not a whole HDF5 file (" +
                                hdf5::takeFailure().value_or("") + ")");
  return file;
}

bool exists(hid_t file, const char *group, const char *name) {
  return H5Lexists(file, group, H5P_DEFAULT) > 0 &&
         H5Iget_type(Handle(H5Oopen(file, group, H5P_DEFAULT))) == H5I_GROUP &&
         H5Lexists(file, (std::string(group) + "/" + name).c_str(),
                   H5P_DEFAULT) > 0;
}

/// The type in which to read values without converting enums or characters.
Handle memoryType(hid_t stored, ScalarType type) {
  H5T_class_t kind = H5Tget_class(stored);
  if (kind == H5T_ENUM || kind == H5T_STRING)
    return Handle(H5Tget_native_type(stored, H5T_DIR_ASCEND));
  return hdf5::typeFor(type);
}

Bytes readText(hid_t attribute, hid_t type) {
  if (H5Tis_variable_str(type) <= 0) {
    Bytes text(H5Tget_size(type));
    H5Aread(attribute, type, text.data());
    return text;
  }
  char *held = nullptr;
  H5Aread(attribute, type, static_cast<void *>(&held));
  std::string text = held ? held : "";
  H5free_memory(held);
  return copyBytes(text.data(), text.size());
}

std::optional<Attribute> readAttribute(hid_t owner, const std::string &name) {
  Handle attribute(H5Aopen(owner, name.c_str(), H5P_DEFAULT));
  Handle type(H5Aget_type(attribute));
  hssize_t count =
      H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute)));
  if (H5Tget_class(type) == H5T_STRING && count == 1)
    return Attribute{name, ScalarType::Char, readText(attribute, type)};
  std::optional<ScalarType> scalar = hdf5::scalarTypeOf(type);
  if (!scalar || count < 0)
    return std::nullopt;
  Attribute result{name, *scalar, Bytes(count * sizeOf(*scalar))};
  if (count > 0)
    H5Aread(attribute, memoryType(type, *scalar), result.value.data());
  return result;
}

/// Absent unless the attribute is one whole number, of whatever type.
std::optional<int64_t> readNumber(hid_t owner, const char *name) {
  std::optional<Attribute> stored = readAttribute(owner, name);
  if (!stored || stored->type == ScalarType::Char || stored->count() != 1)
    return std::nullopt;
  Handle attribute(H5Aopen(owner, name, H5P_DEFAULT));
  int64_t whole = 0;
  double real = 0;
  H5Aread(attribute, H5T_NATIVE_INT64, &whole);
  H5Aread(attribute, H5T_NATIVE_DOUBLE, &real);
  if (static_cast<double>(whole) != real)
    return std::nullopt;
  return whole;
}

template <class Info>
herr_t collectName(hid_t, const char *name, const Info *, void *names) {
  static_cast<std::vector<std::string> *>(names)->emplace_back(name);
  return 0;
}

Status readAttributes(hid_t file, InputFile &input) {
  std::vector<std::string> names;
  H5Aiterate2(file, H5_INDEX_NAME, H5_ITER_INC, nullptr, collectName, &names);
  for (const std::string &name : names) {
    if (name == "step") {
      input.step = readNumber(file, "step");
      if (input.step.value_or(-1) < 0)
        return Error{"its 'step' attribute is not a whole number of 0 or more"};
    } else if (name == "complete") {
      input.complete = readNumber(file, "complete") != 0;
    } else if (std::optional<Attribute> attribute = readAttribute(file, name);
               attribute && attribute->value.size() <= maxAttributeBytes) {
      input.attributes.push_back(std::move(*attribute));
    } else {
      input.skipped.push_back("the attribute " + quote(name) +
                              " is not numbers or one string, of at most " +
                              plural(maxAttributeBytes, "byte"));
    }
  }
  return {};
}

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
                   "), which is not in $HDF5_PLUGIN_PATH"};
    }
  }
  return {};
}

/// Returns the number of records.
Expected<uint64_t> readFields(hid_t file, InputFile &input) {
  std::vector<std::string> names;
  H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, nullptr, collectName, &names);
  uint64_t count = 0;
  for (const std::string &name : names) {
    if (name == "ds")
      continue;
    Handle dataset(H5Oopen(file, name.c_str(), H5P_DEFAULT));
    if (!dataset.valid() || H5Iget_type(dataset) != H5I_DATASET) {
      // A link that leads nowhere is no failure of the file.
      hdf5::takeFailure();
      input.skipped.push_back(quote(name) + " is not a dataset");
      continue;
    }
    std::vector<uint64_t> shape = hdf5::shapeOf(Handle(H5Dget_space(dataset)));
    std::optional<ScalarType> type =
        hdf5::scalarTypeOf(Handle(H5Dget_type(dataset)));
    uint64_t components = shape.size() == 2 ? shape[1] : 1;
    if (!type || shape.empty() || shape.size() > 2 || components == 0 ||
        components > UINT32_MAX) {
      input.skipped.push_back("the dataset " + quote(name) +
                              " is not numbers of shape (n,) or (n, k)");
      continue;
    }
    if (!input.fields.empty() && shape[0] != count)
      return Error{"the dataset " + quote(name) + " has " +
                   plural(shape[0], "record") + ", but " +
                   quote(input.fields.front().name) + " has " +
                   std::to_string(count)};
    count = shape[0];
    if (Status readable = checkFilters(dataset, name); !readable)
      return readable.error();
    input.fields.push_back({name, *type, static_cast<uint32_t>(components)});
  }
  return count;
}

template <class Row>
std::vector<Row> readTable(hid_t file, const char *path, hid_t type) {
  Handle dataset(H5Dopen2(file, path, H5P_DEFAULT));
  std::vector<Row> rows(std::max<hssize_t>(
      H5Sget_simple_extent_npoints(Handle(H5Dget_space(dataset))), 0));
  H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, rows.data());
  return rows;
}

Status readBlocks(hid_t file, uint64_t count, InputFile &input) {
  if (!exists(file, "ds", "blocks")) {
    input.blocks.push_back({0, 0, count, count});
    return {};
  }
  auto rows =
      readTable<hdf5::BlockRow>(file, "ds/blocks", hdf5::blockRowType());
  std::ranges::sort(rows, {}, &hdf5::BlockRow::rank);
  uint64_t covered = 0;
  for (const hdf5::BlockRow &row : rows) {
    RecordRange range{
        static_cast<int32_t>(row.rank), static_cast<uint64_t>(row.offset),
        static_cast<uint64_t>(row.kept), static_cast<uint64_t>(row.seen)};
    // A file that keeps no field still counts its records.
    bool inside = input.fields.empty() ||
                  (range.first <= count && range.count <= count - range.first);
    if (row.rank < 0 || row.rank >= 1 << 24 || row.kept < 0 || !inside ||
        (!input.blocks.empty() && input.blocks.back().rank == range.rank))
      return Error{"/ds/blocks has a bad row for rank " +
                   std::to_string(row.rank)};
    covered += range.count;
    input.blocks.push_back(range);
  }
  if (!input.fields.empty() && covered != count)
    return Error{"/ds/blocks lists " + plural(covered, "record") +
                 ", but the datasets have " + std::to_string(count)};
  if (exists(file, "ds", "missing_ranks"))
    input.missingRanks =
        readTable<int32_t>(file, "ds/missing_ranks", H5T_NATIVE_INT32);
  Handle group(H5Gopen2(file, "ds", H5P_DEFAULT));
  if (H5Aexists(group, "run") > 0)
    if (std::optional<Attribute> run = readAttribute(group, "run"))
      input.run.assign(reinterpret_cast<const char *>(run->value.data()),
                       run->value.size());
  return {};
}

Status readDescription(hid_t file, InputFile &input) {
  if (Status read = readAttributes(file, input); !read)
    return read;
  Expected<uint64_t> count = readFields(file, input);
  return count ? readBlocks(file, *count, input) : count.error();
}

} // namespace

Expected<InputFile> InputFile::open(const Path &path) {
  Expected<Handle> file = openFile(path);
  if (!file)
    return file.error();
  InputFile input{.path = path};
  Status described = readDescription(*file, input);
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return unreadable(path, *failure);
  if (!described)
    return unreadable(path, described.error().message);
  return input;
}

Status InputFile::read(const RecordRange &range,
                       std::span<std::byte *const> columns) const {
  Expected<Handle> file = openFile(path);
  if (!file)
    return file.error();
  for (size_t i = 0; i < fields.size() && range.count > 0; ++i) {
    Handle dataset(H5Dopen2(*file, fields[i].name.c_str(), H5P_DEFAULT));
    std::vector<uint64_t> shape = {range.count};
    if (hdf5::shapeOf(Handle(H5Dget_space(dataset))).size() == 2)
      shape.push_back(fields[i].components);
    H5Dread(dataset, memoryType(Handle(H5Dget_type(dataset)), fields[i].type),
            hdf5::spaceFor(shape),
            hdf5::selectRows(dataset, range.first, range.count), H5P_DEFAULT,
            columns[i]);
    if (std::optional<std::string> failure = hdf5::takeFailure())
      return unreadable(path, "in " + quote(fields[i].name) + ": " + *failure);
  }
  return {};
}

} // namespace ds
