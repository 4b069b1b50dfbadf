#include "runtime/pipeline/worker/PluginStep.h"

#include "runtime/model/Paths.h"
#include "runtime/pipeline/worker/PassedAttributes.h"
#include "runtime/store/Holes.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>

namespace ds {

Expected<const InputField *> PluginStep::find(const std::string &name) const {
  if (const InputField *field = input.find(name))
    return field;
  std::vector<std::string> names;
  for (const InputField &each : input.fields)
    names.push_back(each.field.name);
  return Error{"there is no field " + quote(name) + " (" +
               (names.empty() ? "there are none" : "there are " + join(names)) +
               ")"};
}

Patch PluginStep::boxOf(const InputField &field, bool isWhole) const {
  if (isWhole || field.kind != FieldKind::Records)
    return wholeOf(field.shape);
  auto startOf = [&](size_t rank) {
    return int64_t(__uint128_t(field.shape[0]) * rank / comm.size());
  };
  int64_t first = startOf(comm.ownRank());
  return {{first, startOf(comm.ownRank() + 1) - first}};
}

Expected<std::shared_ptr<Bytes>> PluginStep::load(const InputField &field,
                                                  bool isWhole) {
  Patch box = boxOf(field, isWhole);
  std::shared_ptr<Bytes> &values = loaded[{field.field.name, ownedCells(box)}];
  if (!values) {
    Expected<Bytes> read = loadField(reader, field, box);
    if (!read)
      return read.error();
    values = std::make_shared<Bytes>(std::move(*read));
  }
  return values;
}

Status PluginStep::get(const std::string &name, ds_values &values,
                       bool isWhole) {
  Expected<const InputField *> found = find(name);
  if (found && hasUnmarkedHole(**found, boxOf(**found)))
    return unmarkedHole(**found, "have the application put it as a wider type, "
                                 "or with a '_FillValue'");
  auto memory = found ? load(**found, isWhole) : found.error();
  if (!memory)
    return memory.error();
  const InputField &field = **found;
  Patch box = boxOf(field, isWhole);
  values = {ds_type(field.field.type), (*memory)->data(), ownedCells(box),
            field.field.components, size_t(box[0].offset)};
  if (field.kind == FieldKind::Grid) {
    values.dims = int(field.shape.size());
    std::ranges::copy(field.shape, values.shape);
  }
  return {};
}

void PluginStep::getAttribute(const std::string &name,
                              ds_values &values) const {
  const Attribute *found = input.attributes.find(name);
  values = !found ? ds_values{DS_F64, nullptr, 0, 1}
                  : ds_values{ds_type(found->type), found->value.data(),
                              found->count(), 1};
}

PluginStep::Column *PluginStep::findPut(const std::string &name) {
  auto found = std::ranges::find_if(
      columns, [&](const Column &column) { return column.field.name == name; });
  return found == columns.end() ? nullptr : &*found;
}

Status PluginStep::putRecords(const std::string &name, ScalarType type,
                              const void *data, uint64_t count,
                              uint64_t components, uint64_t strideBytes) {
  if (Status sound =
          checker.addField(name, type, data, count, components, strideBytes);
      !sound)
    return sound;
  Field field{name, type, uint32_t(components)};
  size_t recordBytes = field.recordBytes();
  const auto *from = static_cast<const std::byte *>(data);
  bool isPacked = strideBytes == 0 || strideBytes == recordBytes;
  auto values =
      std::make_shared<Bytes>(isPacked ? copyBytes(from, count * recordBytes)
                                       : Bytes(count * recordBytes));
  for (uint64_t i = 0; !isPacked && i < count; ++i)
    std::memcpy(values->data() + i * recordBytes, from + i * strideBytes,
                recordBytes);
  columns.push_back(
      {field, Domain::ofLength(count, std::string(groupOf(name))), values});
  return {};
}

Status PluginStep::putPatch(const std::string &name, ScalarType type,
                            const void *data, const Domain &domain) {
  if (Status sound = checker.addPatch(name, type, data, domain); !sound)
    return sound;
  Column *column = findPut(name);
  if (!column)
    column = &columns.emplace_back(
        Column{{name, type}, Domain{domain.shape}, std::make_shared<Bytes>()});
  if (const Patch &patch = domain.patches[0]; ownedCells(patch) > 0) {
    const auto *from = static_cast<const std::byte *>(data);
    column->set.patches.push_back(patch);
    column->values->insert(column->values->end(), from,
                           from + cellsInMemory(patch) * sizeOf(type));
  }
  return {};
}

Status PluginStep::putArray(const std::string &name, ScalarType type,
                            const void *data, uint64_t count) {
  if (Status sound = checker.addArray(name, type, data, count); !sound)
    return sound;
  columns.push_back(
      {{name, type},
       Domain::ofLength(count),
       std::make_shared<Bytes>(copyBytes(data, count * sizeOf(type)))});
  return {};
}

Status PluginStep::keep(const std::string &name) {
  Expected<const InputField *> found = find(name);
  if (!found)
    return found.error();
  kept.push_back(*found);
  return {};
}

Expected<PluginStep::Column> PluginStep::keptColumn(const InputField &field) {
  // Patch by patch, so that holes stay holes.
  if (field.hasHoles()) {
    Column column{field.field, field.setOf({}), std::make_shared<Bytes>()};
    for (const RankPatch &each : field.patches) {
      Expected<Bytes> cells = loadField(reader, field, each.patch);
      if (!cells)
        return cells.error();
      column.set.patches.push_back(each.patch);
      column.values->insert(column.values->end(), cells->begin(), cells->end());
    }
    return column;
  }
  Expected<std::shared_ptr<Bytes>> values = load(field);
  if (!values)
    return values.error();
  return Column{
      field.field,
      field.setOf(std::vector((*values)->empty() ? 0 : 1, boxOf(field))),
      *values};
}

Expected<Block> PluginStep::finish() {
  auto isKept = [&](const InputField &field) {
    return keepsTheRest || std::ranges::count(kept, &field) > 0;
  };
  std::vector<Field> untouched;
  for (const InputField &field : input.fields) {
    if (findPut(field.field.name) || !isKept(field))
      continue;
    untouched.push_back(field.field);
    if (field.kind != FieldKind::Records && !comm.isLead())
      continue;
    Expected<Column> column = keptColumn(field);
    if (!column)
      return column.error();
    columns.push_back(std::move(*column));
  }

  Part part;
  std::map<std::string, const Column *> counted;
  for (const Column &column : columns) {
    if (const Column *first =
            column.set.group
                ? counted.try_emplace(*column.set.group, &column).first->second
                : &column;
        first->set != column.set)
      return Error{quote(first->field.name) + " has " +
                   plural(first->set.ownedCells(), "record") + ", so " +
                   quote(column.field.name) + ", which has " +
                   std::to_string(column.set.ownedCells()) +
                   ", cannot be kept beside it"};
    part.add(column.field, column.set);
    part.columns.push_back(column.values->data());
  }
  part.computeChecksums();
  Expected<Attributes> attributes = passAttributesOn(
      input, checker.input, untouched, Attributes(checker.takeAttributes()));
  if (!attributes)
    return attributes.error();
  return Block{.step = checker.step,
               .rank = int32_t(comm.ownRank()),
               .ranks = int32_t(comm.size()),
               .seen = part.records(),
               .attributes = std::move(*attributes),
               .parts = {std::move(part)}};
}

} // namespace ds
