#include "runtime/jit/DirectGrid.h"

#include "runtime/device/DevicePager.h"
#include "runtime/jit/device/DevicePacking.h"
#include "runtime/support/Cores.h"

#include <algorithm>
#include <cstring>

namespace ds {

FieldToPack DirectGrid::field() const {
  return put ? FieldToPack{put->field, {put->cut}} : FieldToPack();
}

// Its pages cost nothing until they are written.
Status DirectGrid::makeRoomOnHost() {
  if (onHost.memory)
    return {};
  onHost = {};
  onHost.add(decoder.field, Domain::ofLength(cells.ownedCells()));
  Expected<std::vector<std::byte *>> room = allocateColumns(onHost);
  return room ? Status() : room.error();
}

void DirectGrid::readFromHost() {
  own = BlockInput(onHost, {});
  put.reset();
  device = nullptr;
}

Status DirectGrid::begin() {
  if (!isMade)
    return {};
  Status made = makeRoomOnHost();
  if (made)
    readFromHost();
  return made;
}

void DirectGrid::takeTile(const std::byte *tile, uint64_t count) {
  uint64_t sizeBytes = count * decoder.field.recordBytes();
  std::memcpy(const_cast<std::byte *>(onHost.columns[0]) + takenBytes, tile,
              sizeBytes);
  takenBytes += sizeBytes;
}

void DirectGrid::takeWhole(Device &holder, const std::byte *all) {
  uint64_t cellBytes = decoder.field.recordBytes();
  own.inputs[0] = {.strideBytes = cellBytes,
                   .pager = std::make_shared<DevicePager>(
                       std::vector<Residence>{{&holder, all}}, own.setOf(0),
                       cellBytes, cellBytes),
                   .gpu = holder.processor};
}

Status DirectGrid::finish(const KernelInput &input) {
  threads = input.threads;
  rank = input.rank;
  if (!input.device || !isOnGpu() || values() == 0)
    return fetch();
  device = &input.device->device;
  code = input.device->code;
  return code ? Status() : fetch();
}

Status DirectGrid::fetch() {
  if (!isOnGpu())
    return {};
  if (Status made = makeRoomOnHost(); !made)
    return made;
  FieldToPack wanted = field();
  wanted.column = const_cast<std::byte *>(onHost.columns[0]);
  std::optional<DeviceRun> run;
  if (device)
    run.emplace(*device, code);
  packFields({.block = &source(), .device = run ? &*run : nullptr},
             {&wanted, 1}, nullptr);
  for (const CellReader::Walk &walk : reader().walks())
    if (walk.patch.device && !walk.patch.device->readable)
      return walk.patch.device->readable;
  readFromHost();
  return {};
}

void DirectGrid::read(const Taker &take) const {
  const Field &its = decoder.field;
  unsigned shares =
      source().inputs[field().field].pager
          ? 1
          : threadsFor(cells.ownedCells() * its.recordBytes(), threads);
  shareOut(shares, shares, [&](size_t share) {
    Decoder meanings = decoder;
    Bytes buffer(abi::tileRecords * its.recordBytes());
    CellReader from = reader();
    uint64_t at = from.left() * share / shares,
             end = from.left() * (share + 1) / shares;
    for (from.skip(at); at < end;) {
      ByteSpan piece = from.nextPiece(
          std::min<uint64_t>(abi::tileRecords, end - at), buffer.data());
      uint64_t count = piece.size() / its.recordBytes();
      take(std::exchange(at, at + count) * its.components,
           {meanings.decode(piece.data(), count), count * its.components});
    }
  });
}

std::vector<double> DirectGrid::readAll() const {
  std::vector<double> all(values());
  read([&](size_t first, std::span<const double> some) {
    std::ranges::copy(some, all.begin() + ptrdiff_t(first));
  });
  return all;
}

const abi::device::Values *DirectGrid::placeOn(DeviceRun &run) const {
  return run.put(DeviceValues::place(run, reader(), decoder)
                     .describe(0, cells.ownedCells()));
}

void warnOfWindowCopies(Device &device, int32_t rank, const Error &why) {
  device.warnOnce("rank " + std::to_string(rank) +
                  " copies a window's cells from the GPU at each output, "
                  "because " +
                  why.message);
}

} // namespace ds
