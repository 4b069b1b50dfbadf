#include "runtime/store/write/Codecs.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {
namespace {

/// As in `keep`, the group's name may be left out.
bool standsFor(const FieldCodec &codec, const Service &service,
               const StoredField &field) {
  const std::string &name = field.field.name;
  return isWithin(name, codec.field) ||
         isWithin(name, childOf(service.program.group, codec.field));
}

} // namespace

ChosenCodec codecFor(const ServiceStep &step, const StoredField &field) {
  const Service &service = *step.service;
  ChosenCodec chosen{{.kind = service.compression}};
  bool isNamed = false;
  for (const FieldCodec &codec : service.codecs)
    if (standsFor(codec, service, field)
            ? !std::exchange(isNamed, true) ||
                  codec.field.size() > chosen.field.size()
            : !isNamed && codec.field == FieldCodec::theRest)
      chosen = {codec};
  if (!chosen.isLossy())
    return chosen;
  ScalarType type = field.field.type;
  // Such a grid is mostly an axis's coordinates.
  bool isAxis = field.kind == FieldKind::Grid && field.shape.size() == 1;
  if ((type != ScalarType::F32 && type != ScalarType::F64) ||
      field.isInternal() || (isAxis && !isNamed))
    return {{.kind = Compression::Deflate}};
  for (const BlockRef &block : step.blocks)
    if (chosen.missing.empty())
      chosen.missing = missingValues(block->attributes, field.field);
  return chosen;
}

Attributes withCompressionErrors(const Attributes &attributes,
                                 const ServiceStep &step,
                                 const std::vector<AssembledField> &fields) {
  std::vector<Attribute> errors;
  for (const StoredField &field : fields)
    if (ChosenCodec codec = codecFor(step, field); codec.isLossy()) {
      std::string name = childOf(field.field.name, "compression_error");
      if (const Attribute *earlier = attributes.find(name);
          earlier && earlier->numbers().size() == 1)
        codec.error += earlier->numbers()[0];
      errors.push_back(Attribute::ofNumbers(name, {&codec.error, 1}));
    }
  if (errors.empty())
    return attributes;
  appendAll(errors, attributes.all());
  return Attributes(std::move(errors));
}

std::vector<std::string>
unusedCodecs(const Service &service,
             const std::vector<AssembledField> &fields) {
  std::vector<std::string> names;
  for (const FieldCodec &codec : service.codecs)
    if (codec.field != FieldCodec::theRest && !fields.empty() &&
        std::ranges::none_of(fields, [&](const StoredField &field) {
          return standsFor(codec, service, field);
        }))
      names.push_back(codec.field);
  return names;
}

} // namespace ds
