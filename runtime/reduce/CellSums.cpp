#include "runtime/reduce/CellSums.h"

#include "runtime/model/Meanings.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

namespace ds {
namespace {

void addToMean(Word *row, const double *values, int64_t cells) {
  int64_t counted = 0;
  double total = realIn(row[1]);
  for (int64_t i = 0; i < cells; ++i) {
    bool counts = !std::isnan(values[i]);
    counted += counts;
    total += counts ? values[i] : 0.0;
  }
  addTo(row[0], double(counted));
  row[1] = std::bit_cast<Word>(total);
}

/// As a kernel does for one array: see compiler/lower/Reads.cpp.
void prefetchNextWindow(const double *values) {
  constexpr uintptr_t window = 64 << 10, parts = 4, line = 64;
  auto at = reinterpret_cast<uintptr_t>(values);
  uintptr_t done = at % window;
  __builtin_prefetch(reinterpret_cast<const char *>(values) + window - done +
                     done / line % parts * (window / parts) + done / parts);
}

/// A NaN among the values shows in their sum, so only that is tested. Two boxes
/// go at a time, and with a constant `Cells` the loop over them is unrolled.
template <int64_t Cells>
void addToBoxes(Word *row, const double *values, int64_t boxes, int64_t cells) {
  using Pair = double __attribute__((vector_size(2 * sizeof(double))));
  cells = Cells ? Cells : cells;
  for (; boxes >= 2; boxes -= 2, row += 4, values += 2 * cells) {
    prefetchNextWindow(values);
    Pair totals = {realIn(row[1]), realIn(row[3])};
    for (int64_t i = 0; i < cells; ++i)
      totals += Pair{values[i], values[cells + i]};
    if (std::isunordered(totals[0], totals[1])) [[unlikely]] {
      addToMean(row, values, cells);
      addToMean(row + 2, values + cells, cells);
      continue;
    }
    Pair counts = Pair{realIn(row[0]), realIn(row[2])} + double(cells);
    const Pair rows[] = {{counts[0], totals[0]}, {counts[1], totals[1]}};
    std::memcpy(row, rows, sizeof(rows));
  }
  if (boxes > 0)
    addToMean(row, values, cells);
}

/// The usual case: a row is a count and a total.
void addToMeans(Word *row, int64_t firstCells, int64_t boxCells,
                const double *values, int64_t count) {
  auto add = [&](auto adder, int64_t boxes, int64_t cells) {
    adder(row, values, boxes, cells);
    row += 2 * boxes;
    values += boxes * cells;
    count -= boxes * cells;
  };
  if (firstCells < boxCells)
    add(addToBoxes<0>, 1, std::min(firstCells, count));
  add(boxCells == 1   ? addToBoxes<1>
      : boxCells == 2 ? addToBoxes<2>
      : boxCells == 4 ? addToBoxes<4>
                      : addToBoxes<0>,
      count / boxCells, boxCells);
  if (count > 0)
    add(addToBoxes<0>, 1, count);
}

class BoxSums final : public CellSums {
public:
  BoxSums(const GridRows &plan, const Domain &cells, Word *rows)
      : sums(plan.sums), components(plan.grid.field.components),
        rowWords(wordsOf(plan.rule.layout)), boxCells(plan.rankCells),
        patches(cells.patches), boxes(plan.boxesOf(cells).patches),
        done(boxCells.size()), rows(rows) {}

  void add(const double *values, const double *weights,
           uint64_t count) override {
    while (count > 0 && patch < patches.size()) {
      const Patch &cells = patches[patch], &box = boxes[patch];
      int64_t row = 0, at = 0;
      for (size_t d = 0; d < cells.size(); ++d) {
        at = cells[d].offset + done[d];
        row = row * box[d].count + at / boxCells[d] - box[d].offset;
      }
      int64_t run = std::min(int64_t(count), cells.back().count - done.back());
      addRun(rows + row * rowWords, boxCells.back() - at % boxCells.back(),
             values, weights, run);
      values += run * components;
      weights += weights ? run : 0;
      count -= run;
      advance(run);
    }
  }

  std::vector<Share> split(unsigned most) const override {
    uint64_t total = 0, before = 0;
    for (const Patch &cells : patches)
      total += ownedCells(cells);
    std::vector<Share> shares;
    BoxSums rest = *this;
    for (; total > 0 && rest.patch < patches.size();
         rest.rows += ownedCells(boxes[rest.patch++]) * rowWords) {
      const Patch &cells = patches[rest.patch];
      uint64_t size = ownedCells(cells);
      // A share begins with a patch, or with a layer of boxes.
      while (size > 0 && shares.size() < most) {
        uint64_t wanted =
            std::max(total * (shares.size() + 1) / (most + 1),
                     (shares.empty() ? 0 : shares.back().first) + 1);
        uint64_t layerCells = size / cells[0].count;
        auto layer = int64_t(
            (std::max(wanted, before) - before + layerCells - 1) / layerCells);
        if (layer > 0)
          layer += (boxCells[0] - (cells[0].offset + layer) % boxCells[0]) %
                   boxCells[0];
        if (layer >= cells[0].count)
          break;
        auto own = std::make_unique<BoxSums>(rest);
        own->done[0] = layer;
        shares.push_back({before + layer * layerCells, std::move(own)});
      }
      before += size;
    }
    return shares;
  }

private:
  /// Cells along the last axis, of which `room` fit in the first box.
  void addRun(Word *row, int64_t room, const double *values,
              const double *weights, int64_t count) const {
    if (!weights && components == 1 &&
        sums.bits == (Sums::Weight | Sums::Total))
      return addToMeans(row, room, boxCells.back(), values, count);
    size_t words = sums.words();
    for (int64_t i = 0; i < count; ++i) {
      double weight = weights ? weights[i] : 1;
      for (size_t k = 0; k < components && std::abs(weight) > 0; ++k)
        sums.add(row + k * words, values[i * components + k], weight);
      if (--room == 0) {
        room = boxCells.back();
        row += rowWords;
      }
    }
  }

  void advance(int64_t run) {
    for (size_t d = done.size(); d-- > 0; done[d] = 0) {
      done[d] += std::exchange(run, 1);
      if (done[d] < patches[patch][d].count)
        return;
    }
    rows += ownedCells(boxes[patch++]) * rowWords;
  }

  const Sums sums;
  const size_t components, rowWords;
  const Shape boxCells;
  const std::vector<Patch> patches, boxes;
  size_t patch = 0;
  Shape done;
  Word *rows; ///< Of that patch.
};

class ProbeSums final : public CellSums {
public:
  ProbeSums(const GridRows &plan, const Domain &cells,
            std::span<const AxisPlace> places, int64_t *keys, Word *rows)
      : sums(plan.sums), components(plan.grid.field.components), keys(keys),
        rows(rows), remaining(cells.ownedCells()) {
    const auto &points = plan.probes->points;
    int64_t keysEach = plan.keys() / std::ssize(points);
    for (size_t i = 0; i < points.size(); ++i)
      for (int64_t key = 0; key < keysEach; ++key)
        addCorner(plan, cells, places, points[i], int64_t(i) * keysEach + key);
    std::ranges::sort(corners, {}, &Corner::cell);
  }

  uint64_t skip() override {
    uint64_t gap =
        next < corners.size() ? corners[next].cell - seen : remaining - seen;
    seen += gap;
    return gap;
  }

  void add(const double *values, const double *, uint64_t count) override {
    size_t words = sums.words();
    for (; next < corners.size() && corners[next].cell < seen + count; ++next) {
      const auto &[cell, key, weight] = corners[next];
      keys[next] = key;
      Word *row = rows + next * components * words;
      std::fill_n(row, components * words, 0);
      for (size_t k = 0; k < components; ++k)
        sums.add(row + k * words, values[(cell - seen) * components + k],
                 weight);
    }
    seen += count;
  }

  std::optional<uint64_t> keysUsed() const override { return next; }

private:
  struct Corner {
    uint64_t cell = 0; ///< Among the rank's, in their order.
    int64_t key = 0;
    double weight = 0;
  };

  /// In cells. A probe that is within rounding of a cell is on it. At the ends,
  /// that allows for an origin and a spacing that were floats.
  static double indexOf(double coordinate, AxisPlace place, int64_t extent) {
    double index = (coordinate - place.origin) / place.spacing;
    double rounding = 1e-9;
    if (index < 0 || index > double(extent - 1))
      rounding =
          std::clamp(FLT_EPSILON * (std::abs(place.origin / place.spacing) +
                                    double(extent)),
                     rounding, 0.01);
    return std::abs(index - std::round(index)) < rounding ? std::round(index)
                                                          : index;
  }

  void addCorner(const GridRows &plan, const Domain &cells,
                 std::span<const AxisPlace> places,
                 const std::vector<double> &point, int64_t key) {
    const ReducedGrid &grid = plan.grid;
    int64_t sides = key % plan.corners, rest = key / plan.corners;
    std::array<int64_t, maxDims> cell{};
    double weight = 1;
    for (size_t d = grid.shape.size(); d-- > 0;) {
      int64_t extent = grid.shape[d];
      if (grid.axes[d] == ReducedGrid::passes) {
        cell[d] = std::exchange(rest, rest / extent) % extent;
        continue;
      }
      double index =
          extent == 1 ? 0 : indexOf(point[grid.axes[d]], places[d], extent);
      if (!(index >= 0 && index <= double(extent - 1)))
        return;
      int64_t side = std::exchange(sides, sides / 2) % 2;
      double past = index - std::floor(index);
      cell[d] = int64_t(index) + side;
      weight *= side ? past : 1 - past;
    }
    uint64_t before = 0;
    for (size_t i = 0; weight > 0 && i < cells.patches.size(); ++i) {
      const Patch &patch = cells.patches[i];
      size_t d = 0;
      uint64_t place = 0;
      for (; d < patch.size() && cell[d] >= patch[d].offset &&
             cell[d] < patch[d].end();
           ++d)
        place = place * patch[d].count + cell[d] - patch[d].offset;
      if (d == patch.size())
        return corners.push_back({before + place, key, weight});
      before += ownedCells(patch);
    }
  }

  const Sums sums;
  const size_t components;
  int64_t *keys;
  Word *rows;
  const uint64_t remaining;
  std::vector<Corner> corners;
  size_t next = 0;
  uint64_t seen = 0;
};

} // namespace

const double *Decoder::decode(const std::byte *cells, uint64_t count) {
  if (field.type == ScalarType::F64 && !encoding.isPacked() &&
      encoding.missing.empty() && uintptr_t(cells) % alignof(double) == 0)
    return reinterpret_cast<const double *>(cells);
  meanings.resize(count * field.components);
  decodeComponent({"", field.type}, encoding, 0,
                  {cells, count * field.recordBytes()}, meanings);
  return meanings.data();
}

std::unique_ptr<CellSums> CellSums::ofBoxes(const GridRows &plan,
                                            const Domain &cells, Word *rows) {
  return std::make_unique<BoxSums>(plan, cells, rows);
}

std::unique_ptr<CellSums> CellSums::ofProbes(const GridRows &plan,
                                             const Domain &cells,
                                             std::span<const AxisPlace> places,
                                             int64_t *keys, Word *rows) {
  return std::make_unique<ProbeSums>(plan, cells, places, keys, rows);
}

} // namespace ds
