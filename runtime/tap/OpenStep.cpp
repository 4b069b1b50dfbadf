#include "runtime/tap/OpenStep.h"

#include "runtime/device/Devices.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// These keep a block's description within one control message.
constexpr size_t maxFields = 4096;
constexpr size_t maxAttributes = 16'384;
constexpr uint64_t maxBytesOfAttributes = 16 << 20;

Error refuseField(const std::string &name, const std::string &why) {
  return {"the field " + quote(name) + " " + why};
}

FieldInput placeOf(const Domain &set, const void *data, uint64_t strideBytes) {
  return {strideBytes, std::vector(set.patches.size(),
                                   static_cast<const std::byte *>(data))};
}

} // namespace

std::optional<size_t> OpenStep::find(std::string_view name) const {
  return mayBePut[std::hash<std::string_view>()(name) % mayBePut.size()]
             ? input.find(name)
             : std::nullopt;
}

Status OpenStep::checkNew(const std::string &name) const {
  if (Status named = checkFieldName(name); !named)
    return named;
  if (name == "ds")
    return refuseField(name, "has a name that step files reserve");
  if (find(name))
    return refuseField(name, "was already put in this step");
  if (groups.contains(name))
    return refuseField(name, "has the name of a group of this step's fields");
  for (std::string_view above = parentOf(name); !above.empty();
       above = parentOf(above))
    if (find(above))
      return refuseField(name, "cannot lie below " + quote(above) +
                                   ", which is a field too");
  if (input.fields.size() == maxFields)
    return refuseField(name, "is one more than the limit of " +
                                 plural(maxFields, "field"));
  return {};
}

Status OpenStep::locate(const std::string &name, const void *data,
                        uint64_t sizeBytes) {
  Expected<bool> isOnDevice = Devices::isOnDevice(data, sizeBytes);
  if (!isOnDevice)
    return refuseField(name, isOnDevice.error().message);
  usesDevice |= *isOnDevice;
  return {};
}

const Field *OpenStep::firstOf(const std::string &group) const {
  auto first = firstRecords.find(group);
  return first == firstRecords.end() ? nullptr : &input.fields[first->second];
}

Status OpenStep::addField(const std::string &name, ScalarType type,
                          const void *data, uint64_t records,
                          uint64_t components, uint64_t strideBytes) {
  auto refuse = [&](const std::string &why) { return refuseField(name, why); };
  if (Status fresh = checkNew(name); !fresh)
    return fresh;
  std::string group(groupOf(name));
  const Field *first = firstOf(group);
  const Domain *set = input.recordsOf(group);
  if (first && records != set->ownedCells())
    return refuse("has " + plural(records, "record") + ", but " +
                  quote(first->name) + " has " +
                  std::to_string(set->ownedCells()) +
                  "; ds_put_array takes an array with a length of its own, and "
                  "a name such as 'ions/x' is in a group with its own count");
  if (components == 0 || components > UINT32_MAX)
    return refuse("cannot have " + plural(components, "component"));

  Field field{name, type, static_cast<uint32_t>(components)};
  if (strideBytes == 0)
    strideBytes = field.recordBytes();
  if (strideBytes < field.recordBytes())
    return refuse("has a stride of " + plural(strideBytes, "byte") +
                  ", less than a record's " +
                  std::to_string(field.recordBytes()));
  if (std::max<uint64_t>(records, 1) > maxColumnBytes / strideBytes)
    return refuse("spans more than " +
                  plural(maxColumnBytes >> 40, "tebibyte") +
                  "; is its count or stride negative?");
  if (!data && records > 0)
    return refuse("has " + plural(records, "record") + " at a null pointer");
  if (Status found = locate(
          name, data,
          records > 0 ? (records - 1) * strideBytes + field.recordBytes() : 0);
      !found)
    return found;

  if (!first) {
    firstRecords.emplace(group, input.fields.size());
    input.setRecords(group, records);
    set = input.recordsOf(group);
  }
  add(std::move(field), *set, placeOf(*set, data, strideBytes));
  return {};
}

void OpenStep::add(Field field, const Domain &set, FieldInput place) {
  mayBePut.set(std::hash<std::string_view>()(field.name) % mayBePut.size());
  for (std::string_view above = parentOf(field.name);
       !above.empty() && !groups.contains(above); above = parentOf(above))
    groups.emplace(above);
  input.add(std::move(field), set, std::move(place));
}

void OpenStep::addEarlier(const Field &field, Domain set,
                          const std::byte *column) {
  if (!checkNew(field.name))
    return;
  // They are no longer the same records, so no operator may read it with them.
  if (set.group && firstOf(*set.group) && set != *input.recordsOf(*set.group))
    set.group.reset();
  if (set.group)
    firstRecords.try_emplace(*set.group, input.fields.size());
  add(field, set, FieldInput::packed(column, field, set));
}

Status OpenStep::addPatch(const std::string &name, ScalarType type,
                          const void *data, Domain domain) {
  auto refuse = [&](const std::string &why) {
    return refuseField(name, "on rank " + std::to_string(rank) + " " + why);
  };
  std::optional<size_t> earlier = find(name);
  if (!earlier || !input.setOf(*earlier).isGrid())
    if (Status fresh = checkNew(name); !fresh)
      return fresh;
  // A rank with no cells may give any offset.
  if (std::ranges::count(domain.patches[0], 0, &Axis::count) > 0 &&
      std::ranges::all_of(domain.patches[0],
                          [](const Axis &axis) { return axis.count >= 0; }))
    domain.patches.clear();
  if (Status sound =
          domain.validate((maxColumnBytes - gridBytes) / sizeOf(type));
      !sound)
    return refuse(sound.error().message);
  if (!data && !domain.patches.empty())
    return refuse("has " + plural(domain.ownedCells(), "cell") +
                  " at a null pointer");
  if (Status found = locate(name, data, domain.cellsInMemory() * sizeOf(type));
      !found)
    return found;
  gridBytes += domain.cellsInMemory() * sizeOf(type);
  if (!earlier) {
    add({name, type}, domain, placeOf(domain, data, sizeOf(type)));
    return {};
  }
  ScalarType firstType = input.fields[*earlier].type;
  if (const Shape &firstShape = input.setOf(*earlier).shape;
      firstType != type || firstShape != domain.shape)
    return refuse("is " + std::string(nameOf(type)) + " " +
                  describe(domain.shape) + ", but its earlier patch was " +
                  nameOf(firstType) + " " + describe(firstShape));
  for (Patch &patch : domain.patches) {
    input.addPatch(*earlier, std::move(patch));
    input.inputs[*earlier].patches.push_back(
        static_cast<const std::byte *>(data));
  }
  return {};
}

Status OpenStep::addArray(const std::string &name, ScalarType type,
                          const void *data, uint64_t count) {
  if (Status fresh = checkNew(name); !fresh)
    return fresh;
  if (count > maxColumnBytes / sizeOf(type))
    return refuseField(name, "spans more than " +
                                 plural(maxColumnBytes >> 40, "tebibyte") +
                                 "; is its count negative?");
  if (!data && count > 0)
    return refuseField(name, "has " + plural(count, "element") +
                                 " at a null pointer");
  if (Status found = locate(name, data, count * sizeOf(type)); !found)
    return found;
  Domain set = Domain::ofLength(count);
  add({name, type}, set, placeOf(set, data, sizeOf(type)));
  return {};
}

Status OpenStep::addAttribute(const std::string &name, ScalarType type,
                              const void *value, uint64_t values) {
  auto refuse = [&](const std::string &why) {
    return Error{"the attribute " + quote(name) + " " + why};
  };
  const Attribute *earlier = held.find(name);
  if (Status named = earlier ? Status() : checkAttributeName(name); !named)
    return named;
  if (name == "step" || name == "complete")
    return refuse("has a name that step files reserve");
  if (values > maxAttributeBytes / sizeOf(type))
    return refuse("is larger than the limit of " +
                  plural(maxAttributeBytes, "byte"));
  if (!value && values > 0)
    return refuse("has its value at a null pointer");
  if (values > 0 && Devices::hidesFromHost(value))
    return refuse("is on a GPU; copy it to the host first");
  ByteSpan bytes(static_cast<const std::byte *>(value), values * sizeOf(type));
  auto isSame = [&](const Attribute &other) {
    return other.type == type && std::ranges::equal(other.value, bytes);
  };
  auto copy = [&] {
    return Attribute{name, type, {bytes.begin(), bytes.end()}};
  };

  const std::vector<Attribute> &lasting = held.lasting->sorted,
                               &changing = held.changing->sorted;
  size_t place = 0;
  if (earlier) {
    isRepeated.resize(lasting.size() + changing.size());
    place = held.changing->find(name)
                ? lasting.size() + (earlier - changing.data())
                : earlier - lasting.data();
  }
  auto own = attributes.find(name);
  if (const Attribute *put = own != attributes.end()        ? &own->second
                             : earlier && isRepeated[place] ? earlier
                                                            : nullptr)
    // Code that puts a field's patches one by one may describe it each time.
    return isSame(*put) && !parentOf(name).empty()
               ? Status()
               : refuse("was already put in this step, as " +
                        put->describeValue() + ", and is now " +
                        copy().describeValue());
  if (earlier && isSame(*earlier)) {
    isRepeated[place] = true;
    return {};
  }
  if (!earlier &&
      lasting.size() + changing.size() + addedAttributes == maxAttributes)
    return refuse("is one more than the limit of " +
                  plural(maxAttributes, "attribute"));
  uint64_t growth = bytes.size() -
                    std::min(bytes.size(), earlier ? earlier->value.size() : 0);
  if (held.lasting->valueBytes + held.changing->valueBytes + addedBytes +
          growth >
      maxBytesOfAttributes)
    return refuse("would make the attributes larger than the limit of " +
                  formatBytes(maxBytesOfAttributes));
  addedAttributes += earlier ? 0 : 1;
  addedBytes += growth;
  attributes.emplace(name, copy());
  return {};
}

std::vector<Attribute> OpenStep::takeAttributes() {
  std::vector<Attribute> list;
  for (auto &[name, attribute] : std::exchange(attributes, {}))
    list.push_back(std::move(attribute));
  return list;
}

} // namespace ds
