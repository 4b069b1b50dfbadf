#include "runtime/net/Messages.h"

#include <algorithm>

namespace ds::message {
namespace {

/// Past this, new lists of fields travel with every offer.
constexpr size_t maxSchemas = 256;

} // namespace

Bytes encodeMessage(const Message &message) { return encode(message); }

Expected<Message> decodeMessage(ByteSpan bytes) {
  return decode<Message>(bytes, "control message");
}

void SchemaTable::shorten(Offer &offer) {
  for (Part &part : offer.block.parts) {
    auto known = std::ranges::find(schemas, part.fields);
    offer.schemas.push_back(known - schemas.begin());
    if (known != schemas.end())
      part.fields.clear();
    else if (schemas.size() < maxSchemas)
      schemas.push_back(part.fields);
  }
}

Status SchemaTable::restore(Offer &offer) {
  const Error malformed{"malformed offer"};
  if (offer.schemas.size() != offer.block.parts.size())
    return malformed;
  size_t columns = 0;
  for (size_t i = 0; i < offer.schemas.size(); ++i) {
    Part &part = offer.block.parts[i];
    if (offer.schemas[i] < schemas.size())
      part.fields = schemas[offer.schemas[i]];
    else if (schemas.size() < maxSchemas)
      schemas.push_back(part.fields);
    columns += part.fields.size();
  }
  const auto *memory = std::get_if<InMemory>(&offer.location);
  if (memory && memory->extents.size() != columns)
    return malformed;
  return offer.block.validate();
}

} // namespace ds::message
