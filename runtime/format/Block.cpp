#include "runtime/format/Block.h"

#include "runtime/format/Checksum.h"
#include "runtime/format/Files.h"
#include "runtime/format/Marshal.h"
#include "runtime/format/Text.h"

#include <algorithm>
#include <cstring>

namespace ds {

uint64_t Part::sizeBytes() const {
  uint64_t total = 0;
  for (size_t i = 0; i < fields.size(); ++i)
    total += columnBytes(i);
  return total;
}

Status Part::forEachPiece(size_t i,
                          const std::function<Status(ByteSpan)> &visit) const {
  size_t recordBytes = fields[i].recordBytes();
  if (strides.empty() || strides[i] == recordBytes)
    return visit({columns[i], columnBytes(i)});

  constexpr uint64_t pieceBytes = 256 << 10;
  uint64_t perPiece = std::max<uint64_t>(pieceBytes / recordBytes, 1);
  Bytes piece(std::min(perPiece, count) * recordBytes);
  for (uint64_t first = 0; first < count; first += perPiece) {
    uint64_t records = std::min(perPiece, count - first);
    for (uint64_t r = 0; r < records; ++r)
      std::memcpy(&piece[r * recordBytes],
                  columns[i] + (first + r) * strides[i], recordBytes);
    if (Status seen = visit({piece.data(), records * recordBytes}); !seen)
      return seen;
  }
  return {};
}

void Part::computeChecksums() {
  checksums.clear();
  for (size_t i = 0; i < fields.size(); ++i) {
    RunningChecksum sum;
    (void)forEachPiece(i, [&](ByteSpan piece) {
      sum.add(piece);
      return Status();
    });
    checksums.push_back(sum.value());
  }
}

const Part *Block::raw() const {
  auto found = std::ranges::find_if(parts, &Part::isRaw);
  return found == parts.end() ? nullptr : &*found;
}

const Part *Block::outputOf(const Service &service) const {
  if (service.storesWhole())
    return raw();
  auto found = std::ranges::find(parts, service.key, &Part::service);
  return found == parts.end() ? nullptr : &*found;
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
  bool sound = step >= 0 && rank >= 0 && rank < ranks && ranks <= maxRanks &&
               checkName("stream", stream);
  for (const Attribute &attribute : attributes)
    sound = sound && attribute.value.size() % sizeOf(attribute.type) == 0;
  for (const Part &part : parts) {
    sound = sound && part.checksums.size() == part.fields.size();
    for (const Field &field : part.fields)
      sound = sound && field.components > 0 && checkName("field", field.name) &&
              part.count <= maxColumnBytes / field.recordBytes();
  }
  return sound ? Status() : Error{"malformed block"};
}

Status Block::verify() const {
  for (const Part &part : parts)
    for (size_t i = 0; i < part.fields.size(); ++i)
      if (checksum({part.columns[i], part.columnBytes(i)}) != part.checksums[i])
        return Error{"the field " + quote(part.fields[i].name) + " in " +
                     describe() + ", does not match its checksum"};
  return {};
}

Expected<std::vector<std::byte *>> allocateColumns(Part &part,
                                                   uint64_t capacity) {
  std::vector<uint64_t> offsets;
  uint64_t totalBytes = 0;
  for (const Field &field : part.fields) {
    if (capacity > maxColumnBytes / field.recordBytes())
      return Error{"the field " + quote(field.name) + " is larger than " +
                   formatBytes(maxColumnBytes)};
    offsets.push_back(totalBytes);
    totalBytes += alignUp(capacity * field.recordBytes(), columnAlignment);
  }
  Expected<Mapping> memory = mapAnonymous(totalBytes);
  if (!memory)
    return memory.error();
  std::vector<std::byte *> columns;
  for (uint64_t offset : offsets)
    columns.push_back(memory->get() + offset);
  part.columns.assign(columns.begin(), columns.end());
  part.memory = *memory;
  return columns;
}

} // namespace ds
