#include "runtime/model/Grid.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <numeric>

namespace ds {
namespace {

/// HDF5 addresses a dataset's bytes with 64 bits.
constexpr uint64_t maxGridCells = uint64_t{1} << 56;

bool overlap(const Axis &a, const Axis &b) {
  return std::max(a.offset, b.offset) < std::min(a.end(), b.end());
}

/// Multiplies, unless the product would pass `most`.
bool growWithin(uint64_t &product, int64_t factor, uint64_t most) {
  return factor >= 0 &&
         !__builtin_mul_overflow(product, uint64_t(factor), &product) &&
         product <= most;
}

using Pair = std::pair<size_t, size_t>;

/// Divides the patches by a plane, to either side of which those that cross it
/// go, until few enough are left to try in pairs.
std::optional<Pair> findOverlapAmong(std::span<const Patch *const> patches,
                                     std::vector<size_t> chosen) {
  constexpr size_t few = 8;
  std::vector<size_t> below, above;
  size_t bestWork = chosen.size() * chosen.size();
  for (size_t d = 0; chosen.size() > few && d < patches[0]->size(); ++d) {
    auto axis = [&](size_t i) -> const Axis & { return (*patches[i])[d]; };
    auto middle = chosen.begin() + std::ssize(chosen) / 2;
    std::ranges::nth_element(chosen, middle, {},
                             [&](size_t i) { return axis(i).offset; });
    for (int64_t plane : {axis(*middle).offset, axis(*middle).end()}) {
      std::vector<size_t> low, high;
      for (size_t i : chosen) {
        if (axis(i).offset < plane)
          low.push_back(i);
        if (axis(i).end() > plane)
          high.push_back(i);
      }
      if (size_t work = low.size() * low.size() + high.size() * high.size();
          work < bestWork)
        std::tie(bestWork, below, above) = std::tie(work, low, high);
    }
  }
  if (!below.empty()) {
    std::optional<Pair> found = findOverlapAmong(patches, std::move(below));
    return found ? found : findOverlapAmong(patches, std::move(above));
  }
  std::ranges::sort(chosen);
  for (auto b = chosen.begin(); b != chosen.end(); ++b)
    for (auto a = chosen.begin(); a != b; ++a)
      if (std::ranges::equal(*patches[*a], *patches[*b], overlap))
        return Pair(*a, *b);
  return std::nullopt;
}

Status validatePatch(const Patch &patch, const Shape &shape,
                     uint64_t &cellsLeft) {
  uint64_t cells = 1;
  for (size_t d = 0; d < patch.size(); ++d) {
    const Axis &axis = patch[d];
    if (std::min({axis.count, axis.ghostLo, axis.ghostHi}) < 0)
      return Error{"has a negative count or ghost width"};
    if (uint64_t(std::max({axis.count, axis.ghostLo, axis.ghostHi})) >
            maxGridCells ||
        !growWithin(cells, axis.inMemory(), cellsLeft))
      return Error{"is too large for a block"};
  }
  for (size_t d = 0; d < shape.size(); ++d)
    if (patch[d].offset < 0 || patch[d].offset > shape[d] - patch[d].count)
      return Error{"has the box " + describe(patch) +
                   ", which is outside its global shape " + describe(shape)};
  cellsLeft -= cells;
  return {};
}

} // namespace

uint64_t ownedCells(const Patch &patch) {
  uint64_t cells = 1;
  for (const Axis &axis : patch)
    cells *= axis.count;
  return cells;
}

uint64_t cellsInMemory(const Patch &patch) {
  uint64_t cells = 1;
  for (const Axis &axis : patch)
    cells *= axis.inMemory();
  return cells;
}

Patch wholeOf(const Shape &shape) {
  Patch patch;
  for (int64_t extent : shape)
    patch.push_back({0, extent});
  return patch;
}

Shape shapeOf(const Patch &patch) {
  Shape shape;
  for (const Axis &axis : patch)
    shape.push_back(axis.count);
  return shape;
}

std::optional<Patch> intersect(const Patch &a, const Patch &b) {
  if (!std::ranges::equal(a, b, overlap))
    return std::nullopt;
  Patch common;
  for (size_t d = 0; d < a.size(); ++d) {
    int64_t offset = std::max(a[d].offset, b[d].offset);
    common.push_back({offset, std::min(a[d].end(), b[d].end()) - offset});
  }
  return common;
}

std::optional<Pair> findOverlap(std::span<const Patch *const> patches) {
  std::vector<size_t> all(patches.size());
  std::iota(all.begin(), all.end(), 0);
  return findOverlapAmong(patches, std::move(all));
}

std::string describe(const Patch &patch) {
  std::vector<std::string> ranges;
  for (const Axis &axis : patch)
    ranges.push_back(
        std::to_string(axis.offset) + ":" +
        std::to_string(int64_t(uint64_t(axis.offset) + uint64_t(axis.count))));
  return "[" + join(ranges) + "]";
}

std::string describe(const Shape &shape) {
  std::vector<std::string> extents;
  for (int64_t extent : shape)
    extents.push_back(std::to_string(extent));
  return "(" + join(extents) + ")";
}

Axis CutAxis::within(const Axis &axis) const {
  auto takenBefore = [&](int64_t cell) {
    return cell <= start ? 0 : std::min((cell - start - 1) / step + 1, count);
  };
  int64_t first = takenBefore(axis.offset);
  return {first, takenBefore(axis.end()) - first};
}

Domain Domain::ofLength(uint64_t count, std::optional<std::string> group) {
  Domain domain{.group = std::move(group)};
  if (count > 0)
    domain.patches = {{{0, int64_t(count)}}};
  return domain;
}

uint64_t Domain::ownedCells() const {
  uint64_t cells = 0;
  for (const Patch &patch : patches)
    cells += ds::ownedCells(patch);
  return cells;
}

uint64_t Domain::cellsInMemory() const {
  uint64_t cells = 0;
  for (const Patch &patch : patches)
    cells += ds::cellsInMemory(patch);
  return cells;
}

bool Domain::linesUpWith(const Domain &other) const {
  auto sameAxis = [](const Axis &a, const Axis &b) {
    return a.offset == b.offset && a.count == b.count;
  };
  return shape == other.shape &&
         std::ranges::equal(patches, other.patches,
                            [&](const Patch &a, const Patch &b) {
                              return std::ranges::equal(a, b, sameAxis);
                            });
}

Domain Domain::after(const Cut &taken) const {
  Domain result = *this;
  // A slice is a new grid, for which the application put no ghosts.
  result.ghosts =
      taken.empty() && wasPutWithGhosts() ? Ghosts::Dropped : Ghosts::AsPut;
  for (Patch &patch : result.patches)
    for (size_t d = 0; d < patch.size(); ++d)
      patch[d] = taken.empty() ? Axis{patch[d].offset, patch[d].count}
                               : taken[d].within(patch[d]);
  std::erase_if(result.patches,
                [](const Patch &patch) { return ds::ownedCells(patch) == 0; });
  if (taken.empty())
    return result;

  // It may have been cut before, from a grid that has more dimensions.
  result.cut.resize(std::max(cut.size(), taken.size()));
  auto next = taken.begin();
  for (CutAxis &axis : result.cut)
    if (!axis.dropped && next != taken.end()) {
      axis = {axis.start + next->start * axis.step, axis.step * next->step,
              next->count, next->dropped};
      ++next;
    }
  for (size_t d = taken.size(); d-- > 0;) {
    result.shape[d] = taken[d].count;
    // A single cell stays a grid, of shape (1).
    if (!taken[d].dropped || result.shape.size() == 1)
      continue;
    result.shape.erase(result.shape.begin() + d);
    for (Patch &patch : result.patches)
      patch.erase(patch.begin() + d);
  }
  return result;
}

Status Domain::validate(uint64_t maxCells) const {
  uint64_t cells = 1;
  for (int64_t extent : shape)
    if (extent < 0 ||
        !growWithin(cells, std::max<int64_t>(extent, 1), maxGridCells))
      return Error{"cannot have the global shape " + describe(shape)};
  for (const Patch &patch : patches) {
    if (patch.size() != std::max<size_t>(shape.size(), 1) ||
        patch.size() > maxDims)
      return Error{"has a patch with the wrong number of dimensions"};
    if (Status inside = validatePatch(patch, shape, maxCells); !inside)
      return inside;
  }
  return {};
}

} // namespace ds
