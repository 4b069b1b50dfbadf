#include "runtime/jit/DirectGrid.h"

#include "runtime/jit/device/DevicePacking.h"
#include "runtime/support/Cores.h"

#include <algorithm>

namespace ds {

DirectGrid::DirectGrid(size_t column, Domain cells, RowLayout layout,
                       Decoder decoder, Source given, const KernelInput &input)
    : column(column), cells(std::move(cells)), layout(std::move(layout)),
      rank(input.rank), decoder(std::move(decoder)), source(std::move(given)),
      threads(input.threads) {
  if (input.device && input.device->code && isOnGpu() && values() > 0) {
    device = &input.device->device;
    code = input.device->code;
  }
}

FieldToPack DirectGrid::field() const {
  return fetched || source.isMade ? FieldToPack()
                                  : FieldToPack{source.field, {source.cut}};
}

Status DirectGrid::fetch() {
  if (!isOnGpu())
    return {};
  Expected<GatheredCells> copy =
      GatheredCells::allocate(decoder.field, cells.ownedCells());
  if (!copy)
    return copy.error();
  FieldToPack wanted = field();
  wanted.column = copy->column();
  std::optional<DeviceRun> run;
  if (device)
    run.emplace(*device, code);
  packFields({.block = &block(), .device = run ? &*run : nullptr}, {&wanted, 1},
             nullptr);
  for (const CellReader::Walk &walk : reader().walks())
    if (walk.patch.device && !walk.patch.device->readable)
      return walk.patch.device->readable;
  fetched = std::move(*copy);
  device = nullptr;
  return {};
}

void DirectGrid::read(const Taker &take) const {
  const Field &its = decoder.field;
  unsigned shares =
      block().inputs[field().field].pager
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

} // namespace ds
