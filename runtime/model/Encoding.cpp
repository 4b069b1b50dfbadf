#include "runtime/model/Encoding.h"

#include "runtime/model/Paths.h"
#include "runtime/model/Ranges.h"
#include "runtime/model/Scalars.h"
#include "runtime/support/Text.h"

#include <cmath>
#include <limits>

namespace ds {
namespace {

Error misfit(const Attribute &attribute, const Field &field,
             const std::string &why) {
  return {"the attribute " + quote(attribute.name) + " is " +
          attribute.describeValue() + ", but " + quote(describe(field)) + " " +
          why};
}

/// A real is rounded, as the application's own assignment would round it.
std::optional<Bytes> asScalar(long double number, ScalarType type) {
  return withType(type, [&]<class T>(T) -> std::optional<Bytes> {
    if constexpr (std::is_integral_v<T>)
      if (number != std::trunc(number) ||
          number < std::numeric_limits<T>::min() ||
          number > std::numeric_limits<T>::max())
        return std::nullopt;
    using Through = std::conditional_t<std::is_integral_v<T>, T, double>;
    auto scalar = T(Through(number));
    if (std::isinf(double(scalar)) && !std::isinf(number))
      return std::nullopt;
    return copyBytes(&scalar, sizeof(scalar));
  });
}

Status addMissing(const Attribute &attribute, const Field &field,
                  Bytes &missing) {
  if (attribute.isText())
    return misfit(attribute, field, "needs numbers");
  size_t size = sizeOf(field.type);
  for (size_t i = 0; i < attribute.count(); ++i) {
    long double number = widen(
        numberAt(attribute.type, &attribute.value[i * sizeOf(attribute.type)]));
    if (std::isnan(number) && isFloat(field.type))
      continue;
    std::optional<Bytes> scalar = asScalar(number, field.type);
    if (!scalar)
      return misfit(attribute, field, "cannot have that value");
    bool isKnown = false;
    for (size_t at = 0; at < missing.size(); at += size)
      isKnown |= std::memcmp(&missing[at], scalar->data(), size) == 0;
    if (!isKnown)
      missing.insert(missing.end(), scalar->begin(), scalar->end());
    if (missing.size() > maxMissingValues * size)
      return misfit(attribute, field,
                    "may have only " +
                        plural(maxMissingValues, "missing value"));
  }
  return {};
}

} // namespace

Expected<Encoding> encodingOf(const Attributes &attributes,
                              const Field &field) {
  Encoding encoding;
  if (!attributes.hasEncodings() || field.type == ScalarType::Char)
    return encoding;
  Status sound;
  for (std::string_view name : encodingAttributes)
    if (const Attribute *above = attributes.nearest(parentOf(field.name), name);
        above && name != "unitSI")
      return misfit(*above, field, "needs its own, and not its group's");
  for (const char *name : {"_FillValue", "missing_value"})
    if (const Attribute *given = attributes.find(field.name, name);
        given && sound)
      sound = addMissing(*given, field, encoding.missing);
  auto number = [&](std::string_view owner, const char *name, double usual) {
    const Attribute *given = attributes.find(owner, name);
    std::vector<double> values = given ? given->numbers() : std::vector{usual};
    if (values.size() == 1 && std::isfinite(values[0]))
      return values[0];
    sound = misfit(*given, field, "needs one finite number");
    return usual;
  };
  double unit = number(field.name, "unitSI", 1);
  encoding.scale = number(field.name, "scale_factor", 1) * unit;
  encoding.offset = number(field.name, "add_offset", 0) * unit;
  if (std::string other = positionOffsetOf(field.name);
      !other.empty() && attributes.find(field.name, "unitSI")) {
    if (attributes.find(other, "value"))
      encoding.offset += number(other, "value", 0) * number(other, "unitSI", 1);
    else if (attributes.find(other, "unitSI"))
      encoding.addend = other;
  }
  if (!sound)
    return sound.error();
  return encoding;
}

Bytes missingValues(const Attributes &attributes, const Field &field) {
  Expected<Encoding> encoding = encodingOf(attributes, field);
  return encoding ? encoding->missing : Bytes();
}

std::optional<Field> constantField(const Attribute &value) {
  std::string_view name = parentOf(value.name);
  if (value.isText() || value.count() != 1 || !checkFieldName(name))
    return std::nullopt;
  return Field{std::string(name), value.type};
}

std::string positionOffsetOf(std::string_view field) {
  std::string_view record = parentOf(field);
  return leafOf(record) == "position"
             ? childOf(std::string(record) + "Offset", leafOf(field))
             : "";
}

} // namespace ds
