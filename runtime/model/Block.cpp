#include "runtime/model/Block.h"

#include "runtime/model/BlockInput.h"
#include "runtime/model/Marshal.h"
#include "runtime/model/Validation.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Files.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>

namespace ds {
namespace {

uint64_t checksumOf(const Part &part, size_t i) {
  if (!part.scattered && !part.isMapped)
    return checksum({part.columns[i], part.columnBytes(i)});
  RunningChecksum sum;
  (void)part.forEachPiece(i, [&](ByteSpan piece) {
    sum.add(piece);
    return Status();
  });
  return sum.value();
}

bool isValid(const Domain &domain, uint64_t maxCells) {
  if (domain.shape.size() > maxDims || !domain.validate(maxCells))
    return false;
  if (!domain.isGrid())
    return domain == Domain::ofLength(domain.ownedCells());
  return std::ranges::none_of(domain.patches, [](const Patch &patch) {
    return ownedCells(patch) == 0;
  });
}

bool haveDistinctNames(const std::vector<Field> &fields) {
  std::vector<std::string_view> names;
  for (const Field &field : fields)
    names.push_back(field.name);
  std::ranges::sort(names);
  return std::ranges::adjacent_find(names) == names.end();
}

/// Takes the part's size from `bytesLeft`.
bool isValid(const Part &part, uint64_t &bytesLeft) {
  if (part.checksums.size() != part.fields.size() ||
      (!part.ranges.empty() && part.ranges.size() != part.fields.size()) ||
      (!part.isRaw() && !isValid(part.service)) || !isValid(part.params) ||
      !haveDistinctNames(part.fields) || part.count > maxColumnBytes ||
      std::ranges::any_of(part.domainOf, [&](uint32_t place) {
        return place > part.domains.size();
      }))
    return false;
  for (size_t i = 0; i < part.fields.size(); ++i) {
    const Field &field = part.fields[i];
    if (field.components == 0 || !checkName("field", field.name))
      return false;
    uint64_t most = std::min(maxColumnBytes, bytesLeft) / field.recordBytes();
    if (part.domain(i) ? !part.domain(i)->validate(most) : part.count > most)
      return false;
    bytesLeft -= part.columnBytes(i);
  }
  auto isValidDomain = [](const Domain &domain) {
    return isValid(domain, maxColumnBytes);
  };
  return std::ranges::all_of(part.domains, isValidDomain) &&
         std::ranges::all_of(part.gridsRead, isValidDomain, &GridRead::domain);
}

} // namespace

uint64_t Part::sizeBytes() const {
  uint64_t total = 0;
  for (size_t i = 0; i < fields.size(); ++i)
    total += columnBytes(i);
  return total;
}

uint64_t Part::ownedBytes() const {
  uint64_t total = 0;
  for (size_t i = 0; i < fields.size(); ++i)
    total +=
        (domain(i) ? domain(i)->ownedCells() : count) * fields[i].recordBytes();
  return total;
}

void Part::add(const Field &field, const Domain &domain) {
  // Fields that share a domain are usually put one after another.
  auto known = std::find(domains.rbegin(), domains.rend(), domain);
  domainOf.resize(fields.size());
  domainOf.push_back(domains.rend() - known);
  if (known == domains.rend()) {
    domains.push_back(domain);
    domainOf.back() = domains.size();
  }
  fields.push_back(field);
}

std::vector<Field> Part::recordFields() const {
  std::vector<Field> found;
  for (size_t i = 0; i < fields.size(); ++i)
    if (!domain(i))
      found.push_back(fields[i]);
  return found;
}

Status Part::forEachPiece(size_t i, const PieceVisitor &visit,
                          bool ownedOnly) const {
  if (scattered)
    return scattered(i, ownedOnly, visit);
  ByteSpan column(columns[i], columnBytes(i));
  PageSweeper sweeper(isMapped ? column : ByteSpan());
  Part alone{.count = count, .columns = {columns[i]}};
  domain(i) ? alone.add(fields[i], *domain(i)) : alone.add(fields[i]);
  return BlockInput(alone).forEachPiece(0, {.withGhosts = !ownedOnly},
                                        [&](ByteSpan piece) {
                                          Status seen = visit(piece);
                                          sweeper.noteRead(piece.size());
                                          return seen;
                                        });
}

void Part::computeChecksums() {
  checksums.clear();
  for (size_t i = 0; i < fields.size(); ++i)
    checksums.push_back(checksumOf(*this, i));
  lacksChecksums = false;
}

void Part::characterize() {
  ranges.clear();
  if (std::exchange(lacksChecksums, false))
    checksums.clear();
  for (size_t i = 0; i < fields.size(); ++i) {
    bool hasGhosts = domain(i) && domain(i)->hasGhosts();
    bool lacksChecksum = checksums.size() == i;
    RunningChecksum sum;
    FieldRanges &found = ranges.emplace_back(fields[i]);
    (void)forEachPiece(
        i,
        [&](ByteSpan piece) {
          found.add(fields[i].type, piece);
          if (lacksChecksum && !hasGhosts)
            sum.add(piece);
          return Status();
        },
        /*ownedOnly=*/true);
    if (lacksChecksum)
      checksums.push_back(hasGhosts ? checksumOf(*this, i) : sum.value());
  }
}

const Part *Block::raw() const {
  auto found = std::ranges::find_if(parts, &Part::isRaw);
  return found == parts.end() ? nullptr : &*found;
}

const Part *Block::outputOf(const Service &service) const {
  if (service.storesWhole())
    return raw();
  for (const Part &part : parts)
    if (part.service == service.key && part.headOperators == 0)
      return &part;
  return nullptr;
}

const Part *Block::headOf(const Service &service) const {
  for (const Part &part : parts)
    if (part.service == service.key && part.headOperators > 0 &&
        part.headOperators < service.facts.size())
      return &part;
  return nullptr;
}

uint64_t Block::sizeBytes() const {
  uint64_t total = 0;
  for (const Part &part : parts)
    total += part.sizeBytes();
  return total;
}

std::string Block::describe() const {
  return "rank " + std::to_string(rank) + "'s block of " + quote(stream) +
         ", step " + std::to_string(step);
}

Status Block::validate() const {
  bool sound = isName(stream) && step >= 0 && rank >= 0 && rank < ranks &&
               ranks <= maxRanks;
  for (const Attribute &attribute : attributes)
    sound = sound && isValid(attribute);
  // So that no sum of sizes can overflow.
  uint64_t bytesLeft = uint64_t{1} << 56;
  for (const Part &part : parts)
    sound = sound && isValid(part, bytesLeft);
  return sound ? Status() : Error{"malformed block"};
}

Status Block::verify() const {
  for (const Part &part : parts)
    for (size_t i = 0; i < part.fields.size(); ++i)
      if (!part.lacksChecksums && checksumOf(part, i) != part.checksums[i])
        return Error{"the field " + quote(part.fields[i].name) + " in " +
                     describe() + ", does not match its checksum"};
  return {};
}

uint64_t paddedBytes(const Part &part) {
  uint64_t total = 0;
  for (size_t i = 0; i < part.fields.size(); ++i)
    total += alignUp(part.columnBytes(i), columnAlignment);
  return total;
}

std::vector<std::byte *>
placeColumns(Part &part, const std::shared_ptr<std::byte> &memory) {
  std::vector<std::byte *> columns;
  std::byte *next = memory.get();
  for (size_t i = 0; i < part.fields.size(); ++i)
    columns.push_back(std::exchange(
        next, next + alignUp(part.columnBytes(i), columnAlignment)));
  part.columns.assign(columns.begin(), columns.end());
  part.memory = memory;
  return columns;
}

Expected<std::vector<std::byte *>> allocateColumns(Part &part) {
  for (const Field &field : part.recordFields())
    if (part.count > maxColumnBytes / field.recordBytes())
      return Error{"the field " + quote(field.name) + " is larger than " +
                   formatBytes(maxColumnBytes)};
  Expected<Mapping> memory = mapAnonymous(paddedBytes(part));
  if (!memory)
    return memory.error();
  return placeColumns(part, *memory);
}

} // namespace ds
