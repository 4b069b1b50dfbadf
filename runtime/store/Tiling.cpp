#include "runtime/store/Tiling.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ds {
namespace {

/// Calls `visit` with each cell of `box`, as a box of that cell alone in the
/// first `dims` dimensions.
template <class Visit>
void forEachCell(Patch box, size_t dims, Visit visit) {
  const Patch whole = box;
  for (size_t d = dims;; d = dims) {
    visit(box);
    while (d > 0 && ++box[d - 1].offset == whole[d - 1].end()) {
      --d;
      box[d].offset = whole[d].offset;
    }
    if (d == 0)
      return;
  }
}

/// Makes `first` the box of both, if they are one.
bool extend(Patch &first, const Patch &next) {
  auto [own, other] = std::ranges::mismatch(first, next);
  if (own == first.end() || !std::equal(own + 1, first.end(), other + 1) ||
      own->end() != other->offset)
    return false;
  own->count += other->count;
  return true;
}

} // namespace

Tiling Tiling::inRuns(const Shape &shape, uint64_t maxCells) {
  Shape extents(shape.size());
  for (size_t d = shape.size(); d-- > 0;) {
    extents[d] = std::max<int64_t>(std::min(shape[d], int64_t(maxCells)), 1);
    maxCells = extents[d] < shape[d] ? 1 : maxCells / extents[d];
  }
  return {shape, extents};
}

Tiling Tiling::inCubes(const Shape &shape, uint64_t maxCells) {
  Shape extents = shape;
  for (int64_t &extent : extents)
    extent = std::max<int64_t>(extent, 1);
  while (ownedCells(wholeOf(extents)) > std::max<uint64_t>(maxCells, 1)) {
    int64_t &longest = *std::ranges::max_element(extents);
    longest = (longest + 1) / 2;
  }
  return {shape, extents};
}

Tiling Tiling::forInterpolation(const Shape &shape, uint64_t maxCells) {
  Tiling tiling = inCubes(shape, maxCells);
  for (size_t d = 0; d < shape.size(); ++d)
    if (int64_t &extent = tiling.extents[d];
        extent < shape[d] && std::has_single_bit(uint64_t(extent)))
      ++extent;
  return tiling;
}

uint64_t Tiling::count() const {
  uint64_t tiles = 1;
  for (size_t d = 0; d < shape.size(); ++d)
    tiles *= tilesAlong(d);
  return tiles;
}

Patch Tiling::tile(uint64_t number) const {
  Patch box(shape.size());
  for (size_t d = shape.size(); d-- > 0; number /= tilesAlong(d)) {
    int64_t offset = int64_t(number % tilesAlong(d)) * extents[d];
    box[d] = {offset, std::min(extents[d], shape[d] - offset)};
  }
  return box;
}

uint64_t Tiling::tileOfElement(uint64_t element) const {
  uint64_t number = 0, pitch = 1;
  for (size_t d = shape.size(); d-- > 0; pitch *= tilesAlong(d)) {
    number += element % shape[d] / extents[d] * pitch;
    element /= shape[d];
  }
  return number;
}

uint64_t Tiling::firstElement(const Patch &tile) const {
  return placeIn(wholeOf(shape), tile);
}

void Tiling::forEachTileOf(const Patch &patch,
                           const std::function<void(uint64_t)> &visit) const {
  Patch all, touched;
  for (size_t d = 0; d < shape.size(); ++d) {
    int64_t first = patch[d].offset / extents[d];
    all.push_back({0, tilesAlong(d)});
    touched.push_back({first, (patch[d].end() - 1) / extents[d] + 1 - first});
  }
  forEachCell(touched, shape.size(),
              [&](const Patch &one) { visit(placeIn(all, one)); });
}

Patch boxAround(std::span<const Patch> patches) {
  Patch box = patches.front();
  for (const Patch &patch : patches)
    for (size_t d = 0; d < box.size(); ++d) {
      int64_t begin = std::min(box[d].offset, patch[d].offset);
      box[d] = {begin, std::max(box[d].end(), patch[d].end()) - begin};
    }
  return box;
}

void addJoined(std::vector<Patch> &patches, Patch patch) {
  for (Axis &axis : patch)
    axis = {axis.offset, axis.count};
  patches.push_back(std::move(patch));
  while (patches.size() > 1 && extend(patches.end()[-2], patches.back()))
    patches.pop_back();
}

uint64_t placeIn(const Patch &memory, const Patch &box) {
  uint64_t place = 0;
  for (size_t d = 0; d < box.size(); ++d)
    place = place * memory[d].inMemory() +
            (box[d].offset - memory[d].offset + memory[d].ghostLo);
  return place;
}

bool isRunIn(const Patch &memory, const Patch &box) {
  size_t d = 0;
  while (d < box.size() && box[d].count == 1)
    ++d;
  while (++d < box.size())
    if (box[d].count != memory[d].inMemory())
      return false;
  return true;
}

void copyBox(const Patch &box, uint64_t cellBytes, const Patch &fromPatch,
             const std::byte *from, const Patch &toPatch, std::byte *to) {
  // Dimensions that are whole on both sides make one row with the next.
  size_t outer = box.size() - 1;
  uint64_t rowBytes = cellBytes * box[outer].count;
  while (outer > 0 && box[outer].count == fromPatch[outer].inMemory() &&
         box[outer].count == toPatch[outer].inMemory())
    rowBytes *= box[--outer].count;
  forEachCell(box, outer, [&](const Patch &row) {
    std::memcpy(to + placeIn(toPatch, row) * cellBytes,
                from + placeIn(fromPatch, row) * cellBytes, rowBytes);
  });
}

} // namespace ds
