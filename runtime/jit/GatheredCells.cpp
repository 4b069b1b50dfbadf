#include "runtime/jit/GatheredCells.h"

#include "runtime/device/DevicePager.h"

#include <cstring>

namespace ds {

// Its pages cost nothing until they are written.
Expected<GatheredCells> GatheredCells::allocate(const Field &field,
                                                uint64_t cells) {
  Part room;
  room.add(field, Domain::ofLength(cells));
  if (Expected<std::vector<std::byte *>> made = allocateColumns(room); !made)
    return made.error();
  return GatheredCells(std::move(room));
}

void GatheredCells::takeTile(const std::byte *tile, uint64_t count) {
  uint64_t sizeBytes = count * input.fields[0].recordBytes();
  std::memcpy(column() + takenBytes, tile, sizeBytes);
  takenBytes += sizeBytes;
}

void GatheredCells::takeWhole(Device &holder, const std::byte *all) {
  uint64_t cellBytes = input.fields[0].recordBytes();
  input.inputs[0] = {.strideBytes = cellBytes,
                     .pager = std::make_shared<DevicePager>(
                         std::vector<Residence>{{&holder, all}}, input.setOf(0),
                         cellBytes, cellBytes),
                     .gpu = holder.processor};
}

} // namespace ds
