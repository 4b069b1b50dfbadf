#include "runtime/pipeline/worker/PassedAttributes.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/FieldChanges.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

Status checkPacking(const InputFile &input, const Field &given,
                    const Attributes &own) {
  Expected<Encoding> encoding = encodingOf(input.attributes, given);
  if (!encoding || (!encoding->isPacked() && encoding->addend.empty()))
    return {};
  for (const char *leaf : {"scale_factor", "add_offset", "unitSI"})
    if (own.find(given.name, leaf))
      return {};
  return Error{quote(given.name) +
               " was packed; put its 'scale_factor' or 'unitSI' to say "
               "whether it still is"};
}

/// Whether an attribute of `given` is true of a field that is put in its place.
bool stillHolds(std::string_view leaf, const InputField &given, ScalarType type,
                const Domain &set) {
  if (isGeometry(leaf))
    return given.kind == set.kind() &&
           (!set.isGrid() || set.shape == given.shape);
  // Reals may now be in other units.
  return type == given.field.type &&
         (!isFloat(type) || leaf == "_FillValue" || leaf == "missing_value");
}

} // namespace

Expected<Attributes> passAttributesOn(const InputFile &input,
                                      const StepSchema &put,
                                      const std::vector<Field> &kept,
                                      const Attributes &own) {
  std::vector<Field> stored = kept;
  std::vector<std::string> made;
  for (const Field &field : put.fields) {
    stored.push_back(field);
    const InputField *given = input.find(field.name);
    bool hasItsType = given && given->field.type == field.type;
    if (!hasItsType || isFloat(field.type))
      made.push_back(field.name);
    if (hasItsType && isFloat(field.type))
      if (Status clear = checkPacking(input, given->field, own); !clear)
        return clear.error();
  }
  FieldChanges changes = FieldChanges::between(
      transformed(input.fields, [](auto &each) { return each.field.name; }),
      transformed(stored, &Field::name), std::move(made));

  std::vector<Attribute> inherited =
      changes.applyTo(input.attributes, stored).all();
  std::vector<Attribute> all = own.all();
  for (Attribute &each : input.attributes.all()) {
    std::optional<size_t> field = put.find(parentOf(each.name));
    const InputField *given = field ? input.find(parentOf(each.name)) : nullptr;
    if (!given)
      continue;
    if (stillHolds(leafOf(each.name), *given, put.fields[*field].type,
                   put.setOf(*field)))
      inherited.push_back(std::move(each));
    else
      std::erase(inherited, each);
  }
  // The stage's ranks need not all have a field that the application's had.
  std::erase_if(inherited, [](const Attribute &each) {
    return each.name.ends_with("/static");
  });
  // Of two with one name, the first is stored.
  appendAll(all, std::move(inherited));
  std::erase_if(all, [](auto &each) { return each.name == inheritsAttribute; });
  return Attributes(std::move(all));
}

} // namespace ds
