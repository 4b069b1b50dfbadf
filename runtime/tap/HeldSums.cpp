#include "runtime/tap/HeldSums.h"

#include "runtime/reduce/Bins.h"
#include "runtime/reduce/Grids.h"

#include <algorithm>

namespace ds {
namespace {

std::span<Word> wordsIn(const Part &part, size_t column) {
  return {
      reinterpret_cast<Word *>(const_cast<std::byte *>(part.columns[column])),
      part.columnBytes(column) / sizeof(Word)};
}

void setBinRows(Part &part, uint64_t rows) {
  StepSchema columns;
  addKeyedColumns(columns, part.fields[1].components, rows);
  static_cast<StepSchema &>(part) = std::move(columns);
}

/// Takes the rows out of the grids that may repeat, or else of the others.
void emptyGrids(Part &part, bool mayRepeat) {
  StepSchema columns;
  for (size_t i = 0; i < part.fields.size(); ++i)
    columns.add(part.fields[i], part.partial->grids[i].mayRepeat == mayRepeat
                                    ? Domain{part.setOf(i).shape}
                                    : part.setOf(i));
  static_cast<StepSchema &>(part) = std::move(columns);
}

DirectGrid *findColumn(DirectGrids direct, size_t i) {
  auto found = std::ranges::find(direct, i, &DirectGrid::column);
  return found == direct.end() ? nullptr : *found;
}

/// The part's columns as they would be if they had all its grids.
StepSchema wholeSchema(const Part &part, DirectGrids direct) {
  StepSchema columns;
  for (size_t i = 0; i < part.fields.size(); ++i) {
    const DirectGrid *grid = findColumn(direct, i);
    columns.add(part.fields[i], grid ? grid->cells : part.setOf(i));
  }
  return columns;
}

} // namespace

uint64_t HeldSums::sizeBytes() const {
  uint64_t total = (bins.words().size() + steps.size()) * sizeof(Word);
  for (const HeldCells &cells : boxes)
    total += cells.sizeBytes();
  return total;
}

void HeldSums::makeRoomIn(Part &part) const {
  if (bins.size() > 0)
    setBinRows(part, part.setOf(0).ownedCells() + bins.size());
}

bool HeldSums::suits(const Part &part, DirectGrids direct) const {
  if (isEmpty())
    return true;
  const Partial &own = *described.partial;
  if (own.binned != part.partial->binned || own.grids != part.partial->grids)
    return false;
  StepSchema whole = wholeSchema(part, direct);
  for (size_t i = 0; i < own.grids.size(); ++i)
    if (described.setOf(i) != whole.setOf(i))
      return false;
  return true;
}

Status HeldSums::moveFor(DirectGrids direct) {
  for (size_t i = 0; i < boxes.size(); ++i)
    if (Status moved = boxes[i].moveFor(findColumn(direct, i)); !moved) {
      clear();
      return moved;
    }
  return {};
}

Status HeldSums::addGrids(const Part &part, DirectGrids direct) {
  // If the output cannot be read, the earlier ones still count.
  for (DirectGrid *grid : direct)
    if (Status fetched =
            boxes[grid->column].isOnDevice() ? Status() : grid->fetch();
        !fetched) {
      if (isEmpty())
        clear();
      return fetched;
    }
  for (size_t i = 0; i < boxes.size(); ++i) {
    const ReducedGrid &grid = part.partial->grids[i];
    if (DirectGrid *own = findColumn(direct, i); !own && !grid.mayRepeat) {
      boxes[i].add(GridRows(reduction, grid).rule.layout, wordsIn(part, i));
    } else if (Status added = own ? boxes[i].add(*own) : Status(); !added) {
      clear();
      return added;
    }
  }
  return {};
}

HeldSums::Added HeldSums::add(const Part &part, DirectGrids direct,
                              int64_t step) {
  described = {wholeSchema(part, direct)};
  described.partial = part.partial;
  if (const std::optional<BinnedFields> &fields = part.partial->binned) {
    RowTable own = std::move(Tables::read(reduction, part, 0, step)->tables[0]);
    bins = isEmpty()
               ? std::move(own)
               : RowTable::merged(bins, own, {Bins(reduction).layout(*fields)});
    return {};
  }
  boxes.resize(part.partial->grids.size());
  Status moved = moveFor(direct);
  Status added = addGrids(part, direct);
  return {bool(added), moved ? added : moved};
}

void HeldSums::hold(Part &part, int64_t step, const Added &added) {
  if (part.partial->binned)
    setBinRows(part, 0);
  else
    emptyGrids(part, /*mayRepeat=*/false);
  if (added.hasStep)
    steps.push_back(step);
  part.isHeld = true;
  part.computeChecksums();
}

Status HeldSums::takeFrom(Part &part, DirectGrids direct, int64_t step) {
  Added added = add(part, direct, step);
  hold(part, step, added);
  return added.loss;
}

Status HeldSums::giveTo(Part &part, DirectGrids direct, int64_t step) {
  if (direct.empty()) {
    Status moved = moveFor({});
    mergeInto(part);
    return moved;
  }
  Added added = add(part, direct, step);
  auto copy = [&](const DirectGrid *grid) {
    return bool(boxes[grid->column].copyTo(
        {wordsIn(part, grid->column).data(),
         described.columnBytes(grid->column) / sizeof(Word)},
        *grid, part.memory));
  };
  if (added.hasStep && std::ranges::all_of(direct, copy)) {
    static_cast<StepSchema &>(part) = described;
    part.heldSteps = steps;
    part.computeChecksums();
    clear();
  } else {
    // release() tries again to copy them.
    hold(part, step, added);
  }
  return added.loss;
}

void HeldSums::mergeInto(Part &part) {
  if (isEmpty())
    return;
  // A key may come twice, and its rows are merged when they are read.
  if (part.partial->binned) {
    uint64_t own = part.setOf(0).ownedCells(), words = bins.rowWords();
    setBinRows(part, own + bins.size());
    Word *keys = wordsIn(part, 0).data(), *rows = wordsIn(part, 1).data();
    for (size_t i = 0; i < bins.size(); ++i) {
      keys[own + i] = Word(bins.key(i));
      std::copy_n(bins.row(i), words, rows + (own + i) * words);
    }
  }
  for (size_t i = 0; i < boxes.size(); ++i)
    boxes[i].mergeInto(GridRows(reduction, part.partial->grids[i]).rule.layout,
                       wordsIn(part, i));
  part.heldSteps = steps;
  part.computeChecksums();
  clear();
}

Expected<Tables> HeldSums::release(int32_t rank) {
  if (Status moved = moveFor({}); !moved)
    return moved.error();
  Part part = described;
  part.isHeld = true;
  part.heldSteps = steps;
  if (part.partial->binned) {
    setBinRows(part, 0);
    part.columns.resize(2);
  } else {
    emptyGrids(part, /*mayRepeat=*/true);
  }
  for (HeldCells &cells : boxes)
    part.columns.push_back(std::as_bytes(cells.asRows()).data());
  Expected<Tables> tables = Tables::read(reduction, part, rank, 0);
  if (tables && part.partial->binned)
    tables->tables[0] = std::move(bins);
  clear();
  // The next block may be unfiltered, and need the room.
  freeIfEmpty();
  return tables;
}

void HeldSums::freeIfEmpty() {
  if (isEmpty())
    boxes.clear();
}

void HeldSums::clear() {
  steps.clear();
  bins = RowTable();
  for (HeldCells &cells : boxes)
    cells.clear();
}

} // namespace ds
