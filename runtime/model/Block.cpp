#include "runtime/model/Block.h"

#include "runtime/model/CellReader.h"
#include "runtime/model/Encoding.h"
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

/// Takes the part's size from `bytesLeft`.
bool isValid(const Part &part, uint64_t &bytesLeft) {
  return part.checksums.size() == part.fields.size() &&
         (part.ranges.empty() || part.ranges.size() == part.fields.size()) &&
         (part.isRaw() || isValid(part.service)) && isValid(part.params) &&
         part.isValid(bytesLeft) &&
         std::ranges::all_of(part.gridsRead, [](const GridRead &grid) {
           return isValid(grid.domain);
         });
}

} // namespace

Status Part::forEachPiece(size_t i, const PieceVisitor &visit,
                          bool ownedOnly) const {
  if (scattered)
    return scattered(i, ownedOnly, visit);
  ByteSpan column(columns[i], columnBytes(i));
  PageSweeper sweeper(isMapped ? column : ByteSpan());
  FieldInput input = FieldInput::packed(columns[i], fields[i], setOf(i));
  return CellReader(fields[i], setOf(i), input, {.withGhosts = !ownedOnly})
      .forEachPiece([&](ByteSpan piece) {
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

void Part::characterize(const Attributes &attributes) {
  ranges.clear();
  if (std::exchange(lacksChecksums, false))
    checksums.clear();
  for (size_t i = 0; i < fields.size(); ++i) {
    bool hasGhosts = setOf(i).hasGhosts();
    bool lacksChecksum = checksums.size() == i;
    RunningChecksum sum;
    FieldRanges &found = ranges.emplace_back(fields[i]);
    Bytes missing = std::ranges::count(changes->made, fields[i].name) == 0
                        ? missingValues(attributes, fields[i])
                        : Bytes();
    (void)forEachPiece(
        i,
        [&](ByteSpan piece) {
          found.add(fields[i].type, piece, missing);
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
        part.headOperators < service.chainLength())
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
               ranks <= maxRanks && attributes.changing->isSound &&
               attributes.lasting->isSound;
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
  for (size_t i = 0; const Field &field : part.fields)
    if (part.setOf(i++).cellsInMemory() > maxColumnBytes / field.recordBytes())
      return Error{"the field " + quote(field.name) + " is larger than " +
                   formatBytes(maxColumnBytes)};
  Expected<Mapping> memory = mapAnonymous(paddedBytes(part));
  if (!memory)
    return memory.error();
  return placeColumns(part, *memory);
}

} // namespace ds
