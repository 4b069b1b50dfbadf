#include "runtime/store/export/Contents.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {

const StoredField *StepContents::find(std::string_view name) const {
  auto found = std::ranges::find(fields, name, [](const StoredField *each) {
    return std::string_view(each->field.name);
  });
  return found == fields.end() ? nullptr : *found;
}

std::optional<double> StepContents::number(std::string_view name) const {
  const Attribute *found = attributes.find(name);
  if (!found || found->isText() || found->count() != 1)
    return std::nullopt;
  return found->numbers()[0];
}

Column StepContents::unpacked(Column stored) const {
  const StoredField *whole = stored.field;
  if (!whole || whole->field.type == ScalarType::Char)
    return stored;
  const Field &field = whole->field;
  Column column = stored;
  column.scale = number(childOf(field.name, "scale_factor")).value_or(1);
  column.offset = number(childOf(field.name, "add_offset")).value_or(0);
  column.missing =
      converted(missingValues(attributes, field), field.type, cellType(*whole));
  if (!isFloat(field.type))
    appendAll(column.missing, whole->fill);
  // An identifier must not be rounded only to make room for NaN.
  return column.isPacked() || column.isAsStored() || source.fitsDouble(column)
             ? column
             : stored;
}

Column StepContents::inSiUnits(Column stored, std::string_view path) const {
  Column column = unpacked(std::move(stored));
  double unit = number(childOf(path, "unitSI")).value_or(1);
  column.scale *= unit;
  column.offset *= unit;
  return column;
}

Column StepContents::meaning(Column stored, std::string_view path) const {
  Column whole = inSiUnits(std::move(stored), path);
  std::string offsetPath = positionOffsetOf(path);
  if (std::optional<Column> offset = column(offsetPath);
      offset && attributes.find(path, "unitSI")) {
    if (Column added = inSiUnits(*offset, offsetPath); !added.field)
      whole.offset += added.offset;
    else if (!whole.field || added.field->shape == whole.field->shape)
      whole.addend = {added};
  }
  return whole;
}

std::optional<Column> StepContents::column(std::string_view path) const {
  if (const StoredField *field = find(path))
    return field->field.components == 1 ? std::optional(Column{field})
                                        : std::nullopt;
  std::optional<double> value =
      path.empty() ? std::nullopt : number(childOf(path, "value"));
  return value ? std::optional(Column{.offset = *value}) : std::nullopt;
}

} // namespace ds
