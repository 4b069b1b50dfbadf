#include "runtime/tap/OpenStep.h"

#include "runtime/format/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// These keep a block's description within one control message.
constexpr size_t maxFields = 4096;
constexpr size_t maxAttributes = 256;

} // namespace

Status OpenStep::addField(const std::string &name, ScalarType type,
                          const void *data, uint64_t records,
                          uint64_t components, uint64_t strideBytes) {
  auto refuse = [&](const std::string &why) {
    return Error{"the field " + quote(name) + " " + why};
  };
  if (Status named = checkName("field", name); !named)
    return named;
  if (name == "ds")
    return refuse("has a name that step files reserve");
  if (std::ranges::any_of(
          layout, [&](const auto &other) { return other.field.name == name; }))
    return refuse("was already put in this step");
  if (layout.size() == maxFields)
    return refuse("is one more than the limit of " +
                  plural(maxFields, "field"));
  if (!layout.empty() && records != count)
    return refuse("has " + plural(records, "record") + ", but " +
                  quote(layout.front().field.name) + " has " +
                  std::to_string(count));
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
    return refuse("spans more than " + formatBytes(maxColumnBytes) +
                  "; is its count or stride negative?");
  if (!data && records > 0)
    return refuse("has " + plural(records, "record") + " at a null pointer");

  layout.push_back({std::move(field), strideBytes});
  fields.push_back(static_cast<const std::byte *>(data));
  count = records;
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

Part OpenStep::rawPart() const {
  Part part{.count = count, .columns = fields};
  for (const auto &[field, strideBytes] : layout) {
    part.fields.push_back(field);
    part.strides.push_back(strideBytes);
  }
  return part;
}

} // namespace ds
