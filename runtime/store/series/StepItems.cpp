#include "runtime/store/series/StepItems.h"

#include "runtime/model/Paths.h"
#include "runtime/model/Scalars.h"
#include "runtime/store/read/InputAttributes.h"
#include "runtime/store/read/StepReader.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/write/StepContents.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <bit>

namespace ds {
namespace {

using hdf5::Handle;
using Role = Item::Role;

constexpr std::string_view operatorsGroup = "ds/operators";
constexpr const char *totalsPath = "ds/records_seen_and_kept";
/// Of a step file's small datasets, which are read whole.
constexpr uint64_t maxItemBytes = 1 << 30;

/// Text is padded to one of few widths, so that texts of about the same length
/// can share a column.
Item itemOf(Role role, Attribute attribute) {
  constexpr size_t leastWidth = 16;
  if (attribute.isText())
    attribute.value.resize(
        std::max(leastWidth, std::bit_ceil(attribute.value.size())));
  Item item{role, attribute.name, true, attribute.type};
  if (attribute.count() != 1)
    item.shape = {attribute.count()};
  item.value = std::move(attribute.value);
  return item;
}

Item tableOf(Role role, std::string path, std::vector<uint64_t> shape,
             const std::vector<int64_t> &values) {
  return {role,
          std::move(path),
          false,
          ScalarType::I64,
          std::move(shape),
          copyBytes(values.data(), values.size() * sizeof(int64_t))};
}

Role roleInOperators(std::string_view path) {
  path.remove_prefix(operatorsGroup.size() + 1);
  std::string_view folder = groupOf(path.substr(path.find('/') + 1));
  if (folder == "features" || folder == "params")
    return folder == "features" ? Role::Feature : Role::Param;
  return folder == "next_params" || folder == "history" ? Role::Count
                                                        : Role::Label;
}

void addLabels(hid_t owner, const std::string &path, std::vector<Item> &items) {
  for (const std::string &name : hdf5::listAttributes(owner))
    if (std::optional<Attribute> label = readAttribute(owner, name)) {
      label->name = childOf(path, name);
      // `ds apply` stamps each step with a `run` of its own.
      bool isStamp = name == "run" && label->text().starts_with("apply-");
      items.push_back(itemOf(isStamp ? Role::Count : Role::Label, *label));
    }
}

void addDataset(hid_t dataset, const std::string &path,
                std::vector<Item> &items) {
  Handle type(H5Dget_type(dataset));
  bool isText = H5Tget_class(type) == H5T_STRING;
  std::optional<ScalarType> scalar =
      isText ? ScalarType::Char : hdf5::scalarTypeOf(type);
  Item item{isWithin(path, operatorsGroup) ? roleInOperators(path)
                                           : Role::Label,
            path, false, scalar.value_or(ScalarType::U8),
            hdf5::shapeOf(Handle(H5Dget_space(dataset)))};
  if (isText)
    item.shape.push_back(H5Tget_size(type));
  if (!scalar || item.sizeBytes() > maxItemBytes)
    return hdf5::addFailure(quote(path) + " is not as a step file has it");
  item.value.resize(item.sizeBytes());
  if (!item.value.empty())
    hdf5::readDataset(dataset, datasetTypeOf(item), item.value.data());
  items.push_back(std::move(item));
}

void addTree(hid_t file, const std::string &path, std::vector<Item> &items) {
  // Links may go round in a circle.
  constexpr int maxDepth = 8;
  Handle object(H5Oopen(file, path.c_str(), H5P_DEFAULT));
  if (!object.valid() || std::ranges::count(path, '/') > maxDepth)
    return;
  if (H5Iget_type(object) == H5I_DATASET)
    return addDataset(object, path, items);
  for (const std::string &name : hdf5::listLinks(file, path))
    addTree(file, childOf(path, name), items);
  addLabels(object, path, items);
}

/// Says that rank 0 has all of a field, and of what kind it is.
void addPatchTable(const InputField &field, bool hasGroups,
                   std::vector<Item> &items) {
  if (field.kind == FieldKind::Records && !hasGroups)
    return;
  const char *folder = field.kind == FieldKind::Grid    ? "ds/grids"
                       : field.kind == FieldKind::Array ? "ds/arrays"
                       : field.group == ""              ? "ds/ungrouped_records"
                                                        : "ds/records";
  StoredField whole{.shape = field.shape};
  if (ownedCells(wholeOf(field.shape)) > 0)
    whole.patches = {{0, wholeOf(field.shape)}};
  std::string path = childOf(folder, field.field.name);
  items.push_back(tableOf(Role::Label, path,
                          {whole.patches.size(), patchTableWidth(whole)},
                          patchTable(whole)));
  std::vector<int64_t> cut;
  for (const CutAxis &axis : field.cut)
    cut.insert(cut.end(), {axis.start, axis.step, axis.count, axis.dropped});
  if (!cut.empty())
    items.emplace_back(tableOf(Role::Label, path + "/slice", {cut.size()}, cut))
        .isAttribute = true;
}

void addDroppedGhosts(const InputFile &file, std::vector<Item> &items) {
  constexpr size_t width = 256;
  Item names{Role::Label, "ds/dropped_ghosts", false, ScalarType::Char};
  for (const InputField &field : file.fields)
    if (field.ghosts != StoredGhosts::None) {
      std::string name = field.field.name;
      name.resize(width);
      appendAll(names.value, copyBytes(name.data(), width));
    }
  names.shape = {names.value.size() / width, width};
  if (!names.value.empty())
    items.push_back(std::move(names));
}

std::vector<Item> smallItemsOf(hid_t handle, const InputFile &file) {
  std::vector<Item> items = readOperatorItems(handle);
  for (Attribute &attribute : file.attributes.all())
    items.push_back(itemOf(Role::Attribute, std::move(attribute)));
  return items;
}

} // namespace

uint64_t Item::sizeBytes() const {
  uint64_t total = sizeOf(type);
  for (uint64_t extent : shape)
    if (__builtin_mul_overflow(total, extent, &total))
      return UINT64_MAX;
  return total;
}

bool Item::isLike(const Item &other) const {
  return role == other.role && path == other.path &&
         isAttribute == other.isAttribute && type == other.type &&
         shape == other.shape;
}

Attribute Item::asAttribute() const {
  Attribute attribute{path, type, value};
  while (attribute.isText() && !attribute.value.empty() &&
         attribute.value.back() == std::byte{0})
    attribute.value.pop_back();
  return attribute;
}

Handle datasetTypeOf(const Item &item) {
  return item.type == ScalarType::Char && item.role != Role::Field
             ? hdf5::stringType(item.shape.back())
             : hdf5::typeFor(item.type);
}

std::vector<uint64_t> datasetShapeOf(const Item &item) {
  return {item.shape.begin(),
          item.shape.end() -
              (item.type == ScalarType::Char && item.role != Role::Field)};
}

std::vector<Item> readOperatorItems(hid_t file) {
  std::vector<Item> items;
  if (hdf5::exists(file, "/" + std::string(operatorsGroup)))
    addTree(file, std::string(operatorsGroup), items);
  return items;
}

Expected<std::vector<Item>> readSmallItems(const InputFile &file) {
  Expected<Handle> handle = openStep(file.path);
  if (!handle)
    return handle.error();
  std::vector<Item> items = smallItemsOf(*handle, file);
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return hdf5::unreadable(file.path, *failure);
  return items;
}

Expected<std::vector<Item>> readItems(const InputFile &file) {
  Expected<StepReader> reader = StepReader::open(file);
  if (!reader)
    return reader.error();
  std::vector<Item> items;
  bool hasGroups = std::ranges::any_of(file.fields, [](const InputField &each) {
    return each.group && !each.group->empty();
  });
  for (const InputField &field : file.fields) {
    if (field.widenedTo)
      return Error{"the grid " + quote(field.field.name) +
                   " has cells that no rank has, and no value of its type is "
                   "free to mark them"};
    Item &item =
        items.emplace_back(Item{Role::Field, field.field.name, false,
                                field.field.type, field.datasetShape()});
    item.value.resize(item.sizeBytes());
    if (Status read =
            item.value.empty()
                ? Status()
                : reader->read(field, wholeOf(field.shape), item.value.data());
        !read)
      return read.error();
    addPatchTable(field, hasGroups, items);
  }
  addDroppedGhosts(file, items);
  note::Published totals = file.summary("");
  items.push_back(tableOf(Role::Count, totalsPath, {2},
                          {int64_t(totals.seen), int64_t(totals.kept)}));
  hid_t handle = reader->handle();
  for (const char *path : {"ds/service", "ds/stage"})
    if (hdf5::exists(handle, std::string("/") + path))
      addTree(handle, path, items);
  addLabels(Handle(H5Oopen(handle, "ds", H5P_DEFAULT)), "ds", items);
  appendAll(items, smallItemsOf(handle, file));
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return hdf5::unreadable(file.path, *failure);
  return items;
}

void writeItem(hid_t file, const Item &item) {
  if (!item.isAttribute)
    return hdf5::writeDataset(file, item.path, datasetTypeOf(item),
                              datasetShapeOf(item), item.value.data());
  std::string owner(parentOf(item.path));
  while (!owner.empty() && !hdf5::exists(file, "/" + owner))
    owner = std::string(parentOf(owner));
  Attribute attribute = item.asAttribute();
  attribute.name.erase(0, owner.size() + !owner.empty());
  hdf5::writeAttribute(
      Handle(H5Oopen(file, ("/" + owner).c_str(), H5P_DEFAULT)), attribute);
}

void writeItems(hid_t file, int64_t step, const std::vector<Item> &items) {
  hdf5::writeAttribute(file, "step", step);
  hdf5::writeAttribute(file, "complete", int64_t{1});
  hdf5::makeParents(file, std::string(operatorsGroup) + "/");
  for (const Item &item : items) {
    if (item.path == totalsPath) {
      hdf5::BlockRow row{0, load<int64_t>(item.value.data(), 0),
                         load<int64_t>(item.value.data(), 1)};
      hdf5::writeDataset(file, "ds/blocks", hdf5::blockRowType(), {1}, &row);
    } else if (!item.isAttribute) {
      writeItem(file, item);
    }
    if (isWithin(item.path, operatorsGroup) && item.role == Role::Label &&
        leafOf(item.path) == "source")
      for (const char *folder : {"params/", "features/"})
        hdf5::makeParents(file, childOf(parentOf(item.path), folder));
  }
  for (const Item &item : items)
    if (item.isAttribute)
      writeItem(file, item);
}

} // namespace ds
