#include "runtime/tap/OpenStep.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// These keep a block's description within one control message.
constexpr size_t maxFields = 4096;
constexpr size_t maxAttributes = 256;

Error refuseField(const std::string &name, const std::string &why) {
  return {"the field " + quote(name) + " " + why};
}

} // namespace

std::optional<size_t> OpenStep::find(const std::string &name) const {
  return mayBePut[std::hash<std::string>()(name) % mayBePut.size()]
             ? input.find(name)
             : std::nullopt;
}

Status OpenStep::checkNew(const std::string &name) {
  if (Status named = checkName("field", name); !named)
    return named;
  if (name == "ds")
    return refuseField(name, "has a name that step files reserve");
  if (find(name))
    return refuseField(name, "was already put in this step");
  if (input.fields.size() == maxFields)
    return refuseField(name, "is one more than the limit of " +
                                 plural(maxFields, "field"));
  mayBePut.set(std::hash<std::string>()(name) % mayBePut.size());
  return {};
}

Status OpenStep::addField(const std::string &name, ScalarType type,
                          const void *data, uint64_t records,
                          uint64_t components, uint64_t strideBytes) {
  auto refuse = [&](const std::string &why) { return refuseField(name, why); };
  if (Status fresh = checkNew(name); !fresh)
    return fresh;
  if (firstRecords && records != input.records())
    return refuse("has " + plural(records, "record") + ", but " +
                  quote(input.fields[*firstRecords].name) + " has " +
                  std::to_string(input.records()) +
                  "; ds_put_array takes an array with a length of its own");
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

  if (!firstRecords) {
    firstRecords = input.fields.size();
    input.setRecords("", records);
  }
  add(std::move(field), *input.recordsOf(""), data, strideBytes);
  return {};
}

void OpenStep::add(Field field, const Domain &set, const void *data,
                   uint64_t strideBytes) {
  input.add(std::move(field), set,
            {strideBytes, std::vector(set.patches.size(),
                                      static_cast<const std::byte *>(data))});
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
  gridBytes += domain.cellsInMemory() * sizeOf(type);
  if (!earlier) {
    add({name, type}, domain, data, sizeOf(type));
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
  add({name, type}, Domain::ofLength(count), data, sizeOf(type));
  return {};
}

Status OpenStep::addAttribute(const std::string &name, ScalarType type,
                              const void *value, uint64_t values) {
  auto refuse = [&](const std::string &why) {
    return Error{"the attribute " + quote(name) + " " + why};
  };
  if (Status named = checkName("attribute", name); !named)
    return named;
  if (name == "step" || name == "complete")
    return refuse("has a name that step files reserve");
  if (std::ranges::find(attributes, name, &Attribute::name) != attributes.end())
    return refuse("was already put in this step");
  if (attributes.size() == maxAttributes)
    return refuse("is one more than the limit of " +
                  plural(maxAttributes, "attribute"));
  if (values > maxAttributeBytes / sizeOf(type))
    return refuse("is larger than the limit of " +
                  plural(maxAttributeBytes, "byte"));
  if (!value && values > 0)
    return refuse("has its value at a null pointer");
  attributes.push_back({name, type, copyBytes(value, values * sizeOf(type))});
  return {};
}

} // namespace ds
