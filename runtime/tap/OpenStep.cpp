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

OpenStep::Put *OpenStep::find(const std::string &name) {
  size_t bit = std::hash<std::string>()(name) % mayBePut.size();
  if (!mayBePut[bit])
    return nullptr;
  auto found = std::ranges::find_if(
      puts, [&](const Put &put) { return put.field.name == name; });
  return found == puts.end() ? nullptr : &*found;
}

Status OpenStep::checkNew(const std::string &name) {
  if (Status named = checkName("field", name); !named)
    return named;
  if (name == "ds")
    return refuseField(name, "has a name that step files reserve");
  if (find(name))
    return refuseField(name, "was already put in this step");
  if (puts.size() == maxFields)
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
  if (firstRecords && records != count)
    return refuse("has " + plural(records, "record") + ", but " +
                  quote(puts[*firstRecords].field.name) + " has " +
                  std::to_string(count) +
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

  firstRecords = firstRecords.value_or(puts.size());
  puts.push_back({std::move(field),
                  strideBytes,
                  nullptr,
                  {static_cast<const std::byte *>(data)}});
  count = records;
  return {};
}

void OpenStep::add(Field field, const void *data, Domain domain) {
  Put put{.field = std::move(field), .cellsInMemory = domain.cellsInMemory()};
  if (!domain.patches.empty())
    put.patches.push_back(static_cast<const std::byte *>(data));
  bool isAlike =
      !puts.empty() && puts.back().domain && *puts.back().domain == domain;
  put.domain = isAlike ? puts.back().domain
                       : std::make_shared<Domain>(std::move(domain));
  puts.push_back(std::move(put));
}

Status OpenStep::addPatch(const std::string &name, ScalarType type,
                          const void *data, Domain domain) {
  auto refuse = [&](const std::string &why) {
    return refuseField(name, "on rank " + std::to_string(rank) + " " + why);
  };
  Put *earlier = find(name);
  if (!earlier || !earlier->domain || !earlier->domain->isGrid())
    if (Status fresh = checkNew(name); !fresh)
      return fresh;
  // A rank with no cells may give any offset.
  if (std::ranges::count(domain.patches[0], 0, &Axis::count) > 0 &&
      std::ranges::all_of(domain.patches[0],
                          [](const Axis &axis) { return axis.count >= 0; }))
    domain.patches.clear();
  if (Status sound = domain.validate(maxColumnBytes / sizeOf(type) -
                                     (earlier ? earlier->cellsInMemory : 0));
      !sound)
    return refuse(sound.error().message);
  if (!data && !domain.patches.empty())
    return refuse("has " + plural(domain.ownedCells(), "cell") +
                  " at a null pointer");
  if (!earlier) {
    add({name, type}, data, std::move(domain));
    return {};
  }

  if (earlier->field.type != type || earlier->domain->shape != domain.shape)
    return refuse("is " + std::string(nameOf(type)) + " " +
                  describe(domain.shape) + ", but its earlier patch was " +
                  nameOf(earlier->field.type) + " " +
                  describe(earlier->domain->shape));
  if (domain.patches.empty())
    return {};
  if (earlier->domain.use_count() > 1)
    earlier->domain = std::make_shared<Domain>(*earlier->domain);
  earlier->cellsInMemory += domain.cellsInMemory();
  earlier->domain->patches.push_back(std::move(domain.patches[0]));
  earlier->patches.push_back(static_cast<const std::byte *>(data));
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
  add({name, type}, data, Domain::ofLength(count));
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

BlockInput OpenStep::takeInput() {
  BlockInput input;
  input.reserve(puts.size());
  for (Put &put : puts) {
    if (put.domain)
      input.add(std::move(put.field),
                {std::move(put.domain), std::move(put.patches)});
    else
      input.addRecords(std::move(put.field), put.strideBytes, put.patches[0],
                       count);
  }
  return input;
}

} // namespace ds
