// Divides an array into boxes of bounded size, to be read or written in turn.
#pragma once

#include "runtime/model/Grid.h"

namespace ds {

class Tiling {
public:
  /// Each tile is one run of the array's elements.
  static Tiling inRuns(const Shape &shape, uint64_t maxCells);
  /// Tiles are about as long as they are wide.
  static Tiling inCubes(const Shape &shape, uint64_t maxCells);
  /// The same, but a side that is cut to a power of two is one longer. SZ3
  /// interpolates by halves, and so makes about a fifth less of those.
  static Tiling forInterpolation(const Shape &shape, uint64_t maxCells);

  /// That of a tile that the array's edge does not cut.
  const Shape &tileShape() const { return extents; }
  uint64_t count() const;
  /// Tiles are numbered in the order of their first cells.
  Patch tile(uint64_t number) const;
  /// The one that has a cell, which is given by its place in the array.
  uint64_t tileOfElement(uint64_t element) const;
  uint64_t firstElement(const Patch &tile) const;
  void forEachTileOf(const Patch &patch,
                     const std::function<void(uint64_t)> &visit) const;

private:
  Tiling(Shape shape, Shape extents)
      : shape(std::move(shape)), extents(std::move(extents)) {}
  int64_t tilesAlong(size_t d) const {
    return (shape[d] + extents[d] - 1) / extents[d];
  }

  Shape shape, extents;
};

Patch boxAround(std::span<const Patch> patches);

/// Adds the owned cells of `patch`, and joins the last patches wherever two
/// make one box. Those of consecutive ranks usually come down to a few.
void addJoined(std::vector<Patch> &patches, Patch patch);

/// The place in `memory`, ghosts included, of the first cell of `box`.
uint64_t placeIn(const Patch &memory, const Patch &box);

/// Whether the cells of `box` are one run in `memory`.
bool isRunIn(const Patch &memory, const Patch &box);

/// Copies the cells of `box`, which both patches have.
void copyBox(const Patch &box, uint64_t cellBytes, const Patch &fromPatch,
             const std::byte *from, const Patch &toPatch, std::byte *to);

} // namespace ds
