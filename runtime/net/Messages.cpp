#include "runtime/net/Messages.h"
#include "runtime/model/Scalars.h"
#include "runtime/model/Validation.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds::message {
namespace {

/// Past this, new lists of fields travel with every offer.
constexpr size_t maxSchemas = 256;
constexpr uint64_t maxTimeoutMs = uint64_t{1} << 40;

using ExtentNumbers = std::array<uint64_t, 4>;

/// An offer is checked later, once it has its fields.
struct MessageCheck {
  bool operator()(const Hello &hello) const {
    return hello.rank >= 0 && hello.rank < hello.ranks &&
           hello.ranks <= maxRanks && hello.timeoutMs <= maxTimeoutMs;
  }
  bool operator()(const Open &open) const {
    return bool(checkName("stream", open.stream));
  }
  bool operator()(const WantKernel &request) const {
    return isValid(request.layout);
  }
  bool operator()(const Opened &opened) const {
    return (!opened.refusal.empty() || !opened.plans.empty()) &&
           areValid(opened.plans);
  }
  bool operator()(const Counted &output) const {
    return output.previousStep >= -1 && output.previousStep < output.step;
  }
  bool operator()(const Grant &grant) const { return isValid(grant.params); }
  bool operator()(const Outcome &outcome) const {
    return !outcome.plan || isValid(*outcome.plan);
  }
  bool operator()(const Push &push) const { return isValid(push.program); }
  bool operator()(const Signal &signal) const {
    return signal.rank < 0 ||
           (signal.rank < signal.ranks && checkName("event", signal.event));
  }
  bool operator()(const auto &) const { return true; }
};

} // namespace

InMemory::Packed InMemory::stored() const {
  Packed packed{slabOffset, slabBytes,
                Bytes(extents.size() * sizeof(ExtentNumbers))};
  for (size_t i = 0; i < extents.size(); ++i) {
    const Extent &each = extents[i];
    ExtentNumbers numbers{each.address, each.key, each.slabOffset,
                          each.slabBytes};
    std::memcpy(&packed.numbers[i * sizeof(numbers)], &numbers,
                sizeof(numbers));
    if (!each.rawKey.empty()) {
      packed.rawKeys.resize(extents.size());
      packed.rawKeys[i] = each.rawKey;
    }
  }
  return packed;
}

bool InMemory::restore(Packed packed) {
  size_t count = packed.numbers.size() / sizeof(ExtentNumbers);
  packed.rawKeys.resize(count);
  *this = {packed.slabOffset, packed.slabBytes};
  for (size_t i = 0; i < count; ++i) {
    auto numbers = load<ExtentNumbers>(packed.numbers.data(), i);
    extents.push_back({numbers[0], numbers[1], numbers[2], numbers[3],
                       std::move(packed.rawKeys[i])});
  }
  return packed.numbers.size() % sizeof(ExtentNumbers) == 0;
}

Block describeOutbox(uint64_t sizeBytes, uint64_t checksum) {
  Part part{StepSchema::ofRecords({{"cells", ScalarType::U8}}, sizeBytes)};
  part.checksums = {checksum};
  return {.parts = {part}};
}

Bytes encodeMessage(const Message &message) { return encode(message); }

Expected<Message> decodeMessage(ByteSpan bytes) {
  Expected<Message> message = decode<Message>(bytes, "control message");
  if (message && !std::visit(MessageCheck(), *message))
    return Error{"malformed control message"};
  return message;
}

void SchemaTable::shorten(Offer &offer) {
  for (Part &part : offer.block.parts) {
    auto known = std::ranges::find_if(schemas, [&](const Schema &each) {
      return each.first == part.fields && each.second == part.changes;
    });
    offer.schemas.push_back(known - schemas.begin());
    if (known != schemas.end())
      std::tie(part.fields, part.changes) = Schema();
    else if (schemas.size() < maxSchemas)
      schemas.emplace_back(part.fields, part.changes);
  }
  // A block with no parts has no use for them.
  Shared<AttributeTable> own =
      std::exchange(offer.block.attributes.lasting, {});
  if (!offer.block.parts.empty() &&
      std::exchange(lasting[offer.block.stream], own) != own)
    offer.lasting = own->sorted;
}

Status SchemaTable::restore(Offer &offer) {
  const Error malformed{"malformed offer"};
  if (offer.schemas.size() != offer.block.parts.size())
    return malformed;
  if (offer.lasting)
    lasting[offer.block.stream] =
        AttributeTable(*std::exchange(offer.lasting, std::nullopt));
  if (auto known = lasting.find(offer.block.stream); known != lasting.end())
    offer.block.attributes.lasting = known->second;
  size_t columns = 0;
  for (size_t i = 0; i < offer.schemas.size(); ++i) {
    Part &part = offer.block.parts[i];
    if (offer.schemas[i] < schemas.size())
      std::tie(part.fields, part.changes) = schemas[offer.schemas[i]];
    else if (schemas.size() < maxSchemas)
      schemas.emplace_back(part.fields, part.changes);
    columns += part.fields.size();
  }
  const auto *memory = std::get_if<InMemory>(&offer.location);
  if (memory && memory->extents.size() != columns)
    return malformed;
  return offer.block.validate();
}

} // namespace ds::message
