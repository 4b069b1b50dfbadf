#include "runtime/store/read/InputFile.h"

#include "runtime/store/Hdf5.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/read/InputFields.h"
#include "runtime/store/series/Series.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

using hdf5::Handle;
using hdf5::unreadable;

Status readBlocks(hid_t file, std::optional<uint64_t> count, InputFile &input) {
  auto rows =
      hdf5::readTable<hdf5::BlockRow>(file, "/ds/blocks", hdf5::blockRowType());
  std::ranges::sort(rows, {}, &hdf5::BlockRow::rank);
  uint64_t covered = 0;
  for (const hdf5::BlockRow &row : rows) {
    RecordRange range{
        static_cast<int32_t>(row.rank), static_cast<uint64_t>(row.offset),
        static_cast<uint64_t>(row.kept), static_cast<uint64_t>(row.seen)};
    bool inside = !count || (range.first <= *count &&
                             range.count <= *count - range.first);
    if (row.rank < 0 || row.rank >= 1 << 24 || row.kept < 0 || !inside ||
        (!input.blocks.empty() && input.blocks.back().rank == range.rank))
      return Error{"/ds/blocks has a bad row for rank " +
                   std::to_string(row.rank)};
    covered += range.count;
    input.blocks.push_back(range);
  }
  if (count && covered != *count)
    return Error{"/ds/blocks lists " + plural(covered, "record") +
                 ", but the datasets have " + std::to_string(*count)};
  if (hdf5::exists(file, "/ds/missing_ranks"))
    input.missingRanks =
        hdf5::readTable<int32_t>(file, "/ds/missing_ranks", H5T_NATIVE_INT32);
  return {};
}

/// HDF5 would read the cells of a part that has gone as holes.
Status findParts(hid_t file, InputFile &input) {
  std::error_code ignored;
  for (const std::string &name : hdf5::readNames(file, "/ds/parts")) {
    const Path &part = input.parts.emplace_back(
        std::filesystem::canonical(input.path, ignored).parent_path() / name);
    if (access(part.c_str(), R_OK) != 0)
      return systemError("read its part", part);
  }
  return {};
}

Status readRankValues(hid_t file, InputFile &input) {
  std::string path = std::string("/ds/") + rankValuesName;
  if (!hdf5::exists(file, path))
    return {};
  Expected<RankValues> values = decode<RankValues>(
      hdf5::readTable<std::byte>(file, path, H5T_NATIVE_UINT8),
      "table of the ranks' attributes");
  if (!values)
    return values.error();
  condense(input.rankValues = std::move(*values));
  return {};
}

Status readProvenance(hid_t file, InputFile &input) {
  Handle group(H5Oopen(file, "/ds", H5P_DEFAULT));
  if (H5Aexists(group, "format") > 0)
    if (int64_t format = readNumber(group, "format").value_or(0);
        format > stepFileFormatVersion)
      return Error{"it has step file format " + std::to_string(format) +
                   ", which needs a newer Data Services"};
  if (H5Aexists(group, "run") > 0)
    if (std::optional<Attribute> run = readAttribute(group, "run"))
      input.run.assign(reinterpret_cast<const char *>(run->value.data()),
                       run->value.size());
  if (H5Aexists(group, "version") > 0)
    input.version = readNumber(group, "version").value_or(0);
  input.hasChecksums = hdf5::exists(file, "/ds/checksums");
  Status read = readRankValues(file, input);
  return read ? findParts(file, input) : read;
}

/// Reads the attributes of each group from the root down, and tidies the path.
Status enterGroup(hid_t file, std::string &group, InputAttributes &attributes) {
  attributes.addOfStep(file);
  std::string path;
  for (const Path &name : Path(group).relative_path()) {
    if (name.empty() || name == ".")
      continue;
    std::string parent = std::exchange(path, path + "/" + name.native());
    Handle inner(hdf5::exists(file, path)
                     ? H5Oopen(file, path.c_str(), H5P_DEFAULT)
                     : H5I_INVALID_HID);
    if (!inner.valid() || H5Iget_type(inner) != H5I_GROUP)
      return Error{
          "it has no group " + quote(path) +
          didYouMean(name.native(), hdf5::listLinks(file, parent + "/"))};
    attributes.addOfStep(inner);
  }
  group = path.substr(!path.empty());
  return {};
}

Status readDescription(hid_t file, InputOptions options, InputFile &input) {
  bool hasBlocks = hdf5::exists(file, "/ds/blocks");
  if (Status read = hasBlocks ? readProvenance(file, input) : Status(); !read)
    return read;
  if (!input.run.empty())
    options.group.clear();
  InputAttributes attributes(input);
  if (Status read = enterGroup(file, options.group, attributes); !read)
    return read;
  if (Status read = describeFields(file, options, input, attributes); !read)
    return read;
  attributes.finish();
  // A file with no record fields still counts what was kept.
  bool hasRecords = std::ranges::count(input.fields, FieldKind::Records,
                                       &InputField::kind) > 0;
  uint64_t count = input.records();
  if (!hasBlocks || !options.group.empty())
    input.blocks.push_back({0, 0, count, count});
  else if (Status read = readBlocks(
               file, hasRecords ? std::optional(count) : std::nullopt, input);
           !read)
    return read;
  bool hasGroups = hasBlocks && hdf5::exists(file, "/ds/records");
  for (InputField &field : input.fields) {
    for (const RecordRange &block : input.blocks)
      if (field.kind == FieldKind::Records && !hasGroups && block.count > 0)
        field.patches.push_back(
            {block.rank, {{int64_t(block.first), int64_t(block.count)}}});
    for (const RankPatch &each : field.patches)
      if (!std::ranges::binary_search(input.blocks, each.rank, {},
                                      &RecordRange::rank))
        return Error{quote(field.field.name) + " belongs to rank " +
                     std::to_string(each.rank) +
                     ", which is not in /ds/blocks"};
  }
  return {};
}

Status readValues(const Path &path, const std::string &group,
                  bool withHistories, ParamSet &params) {
  Expected<Handle> file = openStep(path);
  if (!file)
    return file.error();
  for (Param &param : params) {
    if (param.recalls && !withHistories)
      continue;
    std::string name = "/ds/operators/" + param.op + "/" +
                       (param.recalls ? "history" : group) + "/" + param.name;
    Handle dataset(H5Dopen2(*file, name.c_str(), H5P_DEFAULT));
    if (hdf5::shapeOf(Handle(H5Dget_space(dataset))) != param.shape ||
        !dataset.valid())
      return unreadable(path, "it lacks " + name);
    if (!hdf5::readDataset(dataset, hdf5::typeFor(param.type),
                           param.value.data()))
      return unreadable(path, hdf5::takeFailure().value_or(""));
  }
  return {};
}

} // namespace

Expected<InputFile> InputFile::open(const Path &path,
                                    const InputOptions &options) {
  Expected<Handle> file = openStep(path);
  return file ? describe(*file, path, options) : file.error();
}

Expected<InputFile> InputFile::describe(hid_t file, const Path &path,
                                        const InputOptions &options) {
  InputFile input{.path = path};
  Status described = readDescription(file, options, input);
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return unreadable(path, *failure);
  if (!described)
    return unreadable(path, described.error().message);
  return input;
}

note::Published InputFile::summary(const std::string &service) const {
  note::Published noted{{service, version}, step.value_or(0), complete};
  noted.storedBytes = bytesOnDisk(path);
  for (const RecordRange &range : blocks) {
    ++noted.blocks;
    noted.seen += range.seen;
    noted.kept += range.count;
  }
  return noted;
}

uint64_t InputFile::records(std::optional<std::string_view> group) const {
  StepSchema counted;
  for (const InputField &each : fields)
    if (each.group && (!group || each.group == group))
      counted.setRecords(*each.group, each.shape[0]);
  return counted.records();
}

const InputField *InputFile::find(std::string_view name) const {
  for (const std::vector<InputField> *all : {&fields, &internalFields})
    for (const InputField &each : *all)
      if (each.field.name == name)
        return &each;
  return nullptr;
}

Status InputFile::readParams(ParamSet &params) const {
  return readValues(path, "params", /*withHistories=*/false, params);
}

Status InputFile::readNextParams(ParamSet &params) const {
  params = confirmed(std::move(params));
  return readValues(path, "next_params", /*withHistories=*/true, params);
}

} // namespace ds
