#include "runtime/jit/device/CellPlacer.h"

#include <algorithm>

namespace ds {

static_assert(abi::device::mostDims == maxDims);

const char *CellPlacer::originOf(const CellReader::Walk &walk,
                                 ScalarType type) {
  auto [device, address] = walk.patch;
  if (device ? device != &run.device : !address) {
    run.decline({"its arrays are in several CUDA contexts"});
    return nullptr;
  }
  if (!device) {
    uint64_t last = walk.origin;
    for (const CellReader::Line &line : walk.lines)
      last += (line.limit - 1) * line.pitch;
    ByteSpan all(address, last * walk.strideBytes + walk.elementBytes);
    std::byte *&copy = copies[{address, all.size()}];
    if (!copy)
      run.uploadInPlace(copy = run.allocate<std::byte>(all.size()), all);
    address = copy;
  }
  if ((reinterpret_cast<uintptr_t>(address) | walk.strideBytes) %
          sizeOf(type) !=
      0)
    run.decline({"an array is not aligned to the size of its numbers"});
  return run ? reinterpret_cast<const char *>(address) +
                   walk.origin * walk.strideBytes
             : nullptr;
}

abi::device::Cells CellPlacer::placeCells(std::span<const CellReader> readers,
                                          ScalarType type) {
  std::vector<abi::device::Walk> placed;
  int64_t cells = 0;
  for (const CellReader::Walk &walk : readers[0].walks()) {
    abi::device::Walk &own = placed.emplace_back(abi::device::Walk{
        std::exchange(cells, cells + int64_t(walk.cells)), originOf(walk, type),
        int64_t(sizeOf(type)), std::ssize(walk.lines)});
    std::ranges::transform(walk.lines, own.lines, [&](const auto &line) {
      return abi::device::Line{line.first, line.step, line.count, line.limit,
                               line.pitch * int64_t(walk.strideBytes)};
    });
  }
  auto shapeOf = [](const CellReader::Line &line) {
    return std::tuple(line.first, line.step, line.count, line.limit,
                      line.pitch);
  };
  std::vector<CellReader::Walk> models;
  if (readers.size() > 1)
    models = readers[0].walks();
  for (int64_t k = 1; k < std::ssize(readers); ++k)
    for (size_t i = 0; const CellReader::Walk &walk : readers[k].walks()) {
      auto offset = int64_t(reinterpret_cast<uintptr_t>(originOf(walk, type)) -
                            reinterpret_cast<uintptr_t>(placed[i].origin));
      if (k == 1)
        placed[i].componentBytes = offset;
      if (offset != k * placed[i].componentBytes ||
          !std::ranges::equal(walk.lines, models[i].lines, {}, shapeOf,
                              shapeOf))
        run.decline({"the components of a grid are not evenly spaced"});
      ++i;
    }
  return {run.putAll(placed), std::ssize(placed)};
}

abi::device::Cells CellPlacer::placeRecords(const CellReader &reader,
                                            ScalarType type, uint64_t scalars) {
  CellReader::Walk walk = reader.walks().at(0);
  if (scalars > 0 && walk.strideBytes != walk.elementBytes)
    run.decline({"it cuts an array with gaps into records of another size"});
  return {.first = originOf(walk, type),
          .strideBytes =
              int64_t(scalars > 0 ? scalars * sizeOf(type) : walk.strideBytes)};
}

abi::device::Cells CellPlacer::placeCoordinates(const Domain &set,
                                                const Cut &cut) {
  std::vector<abi::device::Walk> placed;
  int64_t cells = 0;
  for (const Patch &patch : set.patches) {
    abi::device::Walk own{.firstCell = cells};
    int64_t count = 1;
    for (size_t d = patch.size(); d-- > 0;) {
      CutAxis along = cut.empty() ? CutAxis{0, 1, set.shape[d]} : cut[d];
      Axis part = along.within(patch[d]);
      own.lines[own.lineCount++] = {along.start + part.offset * along.step,
                                    along.step, part.count};
      count *= part.count;
    }
    cells += count;
    if (count > 0)
      placed.push_back(own);
  }
  return {run.putAll(placed), std::ssize(placed)};
}

} // namespace ds
