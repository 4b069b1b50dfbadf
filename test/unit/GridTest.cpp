#include "runtime/model/CellReader.h"
#include "runtime/model/Slice.h"

#include "test/unit/Support.h"

#include <numeric>

namespace ds::test {
namespace {

class GridTest : public testing::Test {
protected:
  int64_t between(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  }

  std::mt19937 random = repeatableRandom();
};

/// Visits each combination of one value from each list, the last list fastest.
void forEachCell(const std::vector<Shape> &lists, Shape cell,
                 const std::function<void(const Shape &)> &visit) {
  if (cell.size() == lists.size())
    return visit(cell);
  cell.push_back(0);
  for (int64_t value : lists[cell.size() - 1]) {
    cell.back() = value;
    forEachCell(lists, cell, visit);
  }
}

/// The places in a patch's memory that a view reads, one cell at a time.
std::vector<int32_t> placesRead(const Patch &patch, const View &view) {
  std::vector<Shape> taken(patch.size());
  for (size_t d = 0; d < patch.size(); ++d)
    for (int64_t n = 0; n < view.cut[d].count; ++n)
      if (int64_t at = view.cut[d].start + n * view.cut[d].step;
          at >= patch[d].offset && at < patch[d].end())
        taken[d].push_back(at);
  std::vector<int32_t> places;
  forEachCell(taken, {}, [&](const Shape &cell) {
    int64_t place = 0;
    for (size_t d = 0; d < cell.size(); ++d)
      place = place * patch[d].inMemory() +
              std::clamp<int64_t>(cell[d] + view.shift[d] - patch[d].offset +
                                      patch[d].ghostLo,
                                  0, patch[d].inMemory() - 1);
    places.push_back(int32_t(place));
  });
  return places;
}

TEST_F(GridTest, AReaderGivesTheCellsOfAnyViewInAnyPieces) {
  std::vector<int32_t> memory(20'000);
  std::iota(memory.begin(), memory.end(), 0);
  size_t cellsChecked = 0;
  for (int round = 0; round < 20'000; ++round) {
    Domain domain{Shape(between(1, 4), 6), std::vector<Patch>(between(1, 2))};
    Slice slice;
    View view;
    for (size_t d = 0; d < domain.shape.size(); ++d) {
      bool isPlain = between(0, 1);
      slice.ranges.push_back(
          isPlain ? Slice::Range()
                  : Slice::Range{between(-7, 3), between(3, 8), between(1, 3)});
      view.shift.push_back(isPlain ? 0 : between(-4, 4));
      for (Patch &patch : domain.patches) {
        int64_t offset = between(0, 4), ghosts = isPlain ? 0 : 2;
        patch.push_back({offset, between(1, 6 - offset), between(0, ghosts),
                         between(0, ghosts)});
      }
    }
    view.cut = *slice.resolve(domain.shape);
    FieldInput input{sizeof(int32_t)};
    std::vector<int32_t> expected, read, buffer(40);
    for (const Patch &patch : domain.patches) {
      input.patches.push_back(reinterpret_cast<std::byte *>(memory.data()));
      std::ranges::copy(placesRead(patch, view), std::back_inserter(expected));
    }
    CellReader reader({"n", ScalarType::I32}, domain, input, view);
    while (uint64_t count = std::min<uint64_t>(reader.left(), between(1, 40)))
      std::copy_n(reinterpret_cast<const int32_t *>(reader.next(
                      count, reinterpret_cast<std::byte *>(buffer.data()))),
                  count, std::back_inserter(read));
    ASSERT_EQ(read, expected) << "round " << round;
    ASSERT_EQ(domain.after(view.cut).ownedCells(), expected.size());
    cellsChecked += expected.size();
  }
  EXPECT_GT(cellsChecked, 100'000U);
}

TEST_F(GridTest, TheOneOverlapAmongManyPatchesIsFound) {
  std::vector<Patch> patches;
  Shape corners(20);
  std::iota(corners.begin(), corners.end(), 0);
  forEachCell({corners, corners, corners}, {}, [&](const Shape &at) {
    patches.push_back({{4 * at[0], 4}, {4 * at[1], 4}, {4 * at[2], 4}});
  });
  std::vector<const Patch *> all;
  for (const Patch &patch : patches)
    all.push_back(&patch);
  EXPECT_EQ(findOverlap(all), std::nullopt);
  for (int round = 0; round < 30; ++round) {
    size_t grown = between(0, std::ssize(patches) - 1), d = between(0, 2);
    size_t pitch = d == 2 ? 1 : d == 1 ? 20 : 400;
    bool isAtEdge = patches[grown][d].end() == 80;
    ++patches[grown][d].count;
    EXPECT_EQ(findOverlap(all),
              isAtEdge ? std::nullopt
                       : std::optional(std::pair(grown, grown + pitch)));
    --patches[grown][d].count;
  }
}

} // namespace
} // namespace ds::test
