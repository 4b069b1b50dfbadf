#include "runtime/store/GhostCells.h"

#include "runtime/store/Tiling.h"

#include <algorithm>
#include <deque>

namespace ds {
namespace {

struct GhostParts {
  std::deque<Part> parts;
  std::deque<Bytes> columns;

  void add(const Field &field, Bytes column) {
    Part &part = parts.back();
    part.add(field, Domain::ofLength(column.size() / field.recordBytes()));
    part.columns.push_back(columns.emplace_back(std::move(column)).data());
  }

  void addGrid(const Field &field, const Domain &domain,
               const std::byte *memory) {
    uint64_t cellBytes = field.recordBytes();
    Shape widths;
    Bytes cells((domain.cellsInMemory() - domain.ownedCells()) * cellBytes);
    std::byte *to = cells.data();
    for (const Patch &patch : domain.patches) {
      for (auto side : {&Axis::ghostLo, &Axis::ghostHi})
        std::ranges::transform(patch, std::back_inserter(widths), side);
      for (const Patch &box : ghostBoxes(patch)) {
        copyBox(box, cellBytes, patch, memory, box, to);
        to += ownedCells(box) * cellBytes;
      }
      memory += cellsInMemory(patch) * cellBytes;
    }
    add({ghostWidthsName(field.name), ScalarType::I64,
         uint32_t(2 * domain.shape.size())},
        copyBytes(widths.data(), widths.size() * sizeof(int64_t)));
    add({ghostCellsName(field.name), field.type, field.components},
        std::move(cells));
  }
};

} // namespace

std::string ghostWidthsName(const std::string &grid) {
  return "ds/ghosts/" + grid + "/widths";
}

std::string ghostCellsName(const std::string &grid) {
  return "ds/ghosts/" + grid + "/cells";
}

std::vector<Patch> ghostBoxes(const Patch &patch) {
  Patch rest;
  for (const Axis &axis : patch)
    rest.push_back({axis.offset - axis.ghostLo, axis.inMemory()});
  std::vector<Patch> boxes;
  for (size_t d = 0; d < patch.size(); ++d) {
    const Axis &axis = patch[d];
    for (Axis side : {Axis{axis.offset - axis.ghostLo, axis.ghostLo},
                      Axis{axis.end(), axis.ghostHi}})
      if (side.count > 0)
        boxes.emplace_back(rest)[d] = side;
    rest[d] = {axis.offset, axis.count};
  }
  return boxes;
}

Expected<std::vector<AssembledField>>
assembleGhosts(std::span<const RankPart> parts, const RepeatTest &mayRepeat) {
  auto ghosts = std::make_shared<GhostParts>();
  std::vector<RankPart> ranks;
  for (const auto &[rank, part] : parts) {
    ranks.push_back({rank, &ghosts->parts.emplace_back()});
    for (size_t i = 0; i < part->columns.size(); ++i)
      if (const Domain &set = part->setOf(i);
          set.isGrid() && !set.patches.empty() &&
          !mayRepeat(part->fields[i].name, set.shape.size()))
        ghosts->addGrid(part->fields[i], set, part->columns[i]);
    ghosts->parts.back().computeChecksums();
  }
  Expected<std::vector<AssembledField>> fields = assemble(ranks);
  if (fields)
    for (AssembledField &field : *fields)
      field.owner = ghosts;
  return fields;
}

} // namespace ds
