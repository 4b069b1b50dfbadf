#include "runtime/jit/device/DevicePacking.h"

#include "runtime/jit/device/CellPlacer.h"
#include "runtime/jit/device/DeviceColumns.h"

#include <algorithm>

namespace ds {
namespace {

bool isOneRun(const CellReader::Walk &walk) {
  const CellReader::Line &line = walk.lines[0];
  return walk.lines.size() == 1 && line.step == 1 && line.pitch == 1 &&
         walk.strideBytes == walk.elementBytes;
}

uint64_t copyRuns(DeviceRun &run, std::span<const CellReader::Walk> walks,
                  std::span<std::byte> column,
                  const std::shared_ptr<const void> &owner) {
  if (run)
    run.device.pinned.pin(column, owner);
  std::vector<ByteSpan> pieces;
  for (const CellReader::Walk &walk : walks) {
    const std::byte *from =
        walk.patch.address +
        (walk.origin + walk.lines[0].first) * walk.strideBytes;
    constexpr uint64_t pieceBytes = 32 << 20;
    for (uint64_t at = 0, end = walk.cells * walk.elementBytes; at < end;
         at += pieceBytes)
      pieces.emplace_back(from + at, std::min(pieceBytes, end - at));
  }
  return downloadPieces(run, 1, pieces.size(), [&](uint64_t i) {
    std::span to = column.first(pieces[i].size());
    column = column.subspan(to.size());
    run.download(to, pieces[i].data());
    return std::vector<ByteSpan>{to};
  })[0];
}

uint64_t copyCells(DeviceRun &run, const CellReader &reader, const Field &field,
                   std::byte *column,
                   const std::shared_ptr<const void> &owner) {
  DeviceRun::Scope scope(run);
  auto *cells = run.put(CellPlacer(run).placeCells({&reader, 1}, field.type));
  DeviceColumns packed(run, {field}, reader.left());
  packed.make = [&](uint64_t first, uint64_t end) {
    uint64_t scalars = (end - first) * field.components;
    run.launch("packCells", scalars, cells, first, scalars, field.components,
               sizeOf(field.type), packed.staged[0]);
  };
  return packed.copyTo({&column, 1}, owner)[0];
}

std::optional<uint64_t> packOnDevice(DeviceRun &run, const BlockInput &block,
                                     const FieldToPack &wanted,
                                     const std::shared_ptr<const void> &owner) {
  CellReader reader = block.read(wanted.field, wanted.view);
  std::vector<CellReader::Walk> walks = reader.walks();
  if (!std::ranges::all_of(walks, [&](const CellReader::Walk &walk) {
        return walk.patch.device == &run.device;
      }))
    return std::nullopt;
  std::optional<uint64_t> sum;
  if (std::ranges::all_of(walks, isOneRun))
    sum = copyRuns(run, walks,
                   {wanted.column,
                    reader.left() * block.fields[wanted.field].recordBytes()},
                   owner);
  else if (run.code)
    sum = copyCells(run, reader, block.fields[wanted.field], wanted.column,
                    owner);
  return run ? sum : std::nullopt;
}

} // namespace

std::vector<uint64_t> packFields(const KernelInput &input,
                                 std::span<const FieldToPack> fields,
                                 const std::shared_ptr<const void> &owner) {
  if (!input.device)
    return packFields(*input.block, fields, input.threads, input.progress);
  std::vector<std::optional<uint64_t>> made;
  std::vector<FieldToPack> rest;
  for (const FieldToPack &field : fields)
    if (!made.emplace_back(
            packOnDevice(*input.device, *input.block, field, owner)))
      rest.push_back(field);
  std::vector<uint64_t> checksums =
      packFields(*input.block, rest, input.threads);
  for (size_t i = 0; i < made.size(); ++i)
    if (made[i])
      checksums.insert(checksums.begin() + ptrdiff_t(i), *made[i]);
  return checksums;
}

} // namespace ds
