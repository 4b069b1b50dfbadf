#include "runtime/reduce/Tables.h"

#include "runtime/reduce/Bins.h"
#include "runtime/reduce/Grids.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <map>

namespace ds {
namespace {

Field rowsField(const StepSchema &part, size_t rowWords) {
  return {"rows_" + std::to_string(part.fields.size()), ScalarType::U64,
          uint32_t(rowWords)};
}

/// Takes a part's columns in turn.
class ColumnReader {
public:
  explicit ColumnReader(const Part &part) : part(part) {}

  std::optional<RowTable> keyed(const RowRule &rule) {
    size_t words = wordsOf(rule.layout);
    const Word *keys = take(1), *rows = take(words);
    if (!keys || !rows || part.setOf(next - 2) != part.setOf(next - 1))
      return std::nullopt;
    RowTable table(words);
    uint64_t count = part.setOf(next - 1).ownedCells();
    table.reserve(count);
    for (uint64_t i = 0; i < count; ++i)
      table.append(int64_t(keys[i]), rows + i * words);
    table.settle(rule);
    return table;
  }

  std::optional<RowTable> boxes(const GridRows &plan) {
    size_t words = wordsOf(plan.rule.layout);
    const Word *row = take(words);
    if (!row || part.setOf(next - 1).shape != plan.boxesOf({}).shape)
      return std::nullopt;
    const Domain &set = part.setOf(next - 1);
    RowTable table(words);
    table.reserve(set.ownedCells());
    for (const Patch &patch : set.patches) {
      int64_t length = patch.back().count;
      for (int64_t line = 0; line * length < int64_t(ownedCells(patch));
           ++line) {
        int64_t key = patch.back().offset, pitch = set.shape.back(),
                rest = line;
        for (size_t d = patch.size() - 1; d-- > 0; pitch *= set.shape[d])
          key += (patch[d].offset +
                  std::exchange(rest, rest / patch[d].count) % patch[d].count) *
                 pitch;
        for (int64_t i = 0; i < length; ++i, row += words)
          table.append(key + i, row);
      }
    }
    table.settle(plan.rule);
    return table;
  }

private:
  /// Null unless the next column has so many words.
  const Word *take(size_t words) {
    static const Word none = 0;
    if (next >= part.columns.size() ||
        part.fields[next].recordBytes() != words * sizeof(Word))
      return nullptr;
    const std::byte *column = part.columns[next++];
    return part.columnBytes(next - 1) == 0
               ? &none
               : reinterpret_cast<const Word *>(column);
  }

  const Part &part;
  size_t next = 0;
};

bool hasKeysBelow(const RowTable &table, int64_t end) {
  return table.size() == 0 ||
         (table.key(0) >= 0 && table.key(table.size() - 1) < end);
}

std::string describeBins(const Partial &partial) {
  std::vector<std::string> items;
  for (size_t d = 0; d < partial.ranges.size(); ++d) {
    const auto &[lo, hi, bins, period] = partial.ranges[d];
    items.push_back(partial.binned->axes[d].name() +
                    (bins == 0
                         ? ""
                         : " in " + Attribute::ofNumbers("", std::array{lo, hi})
                                        .describeValue()));
    if (std::ranges::any_of(period, std::identity()))
      items.back() += " of a periodic cell";
  }
  for (const std::vector<FieldComponent> &value : partial.binned->values)
    items.push_back(value[0].field.name + " with " +
                    plural(value.size(), "component"));
  return join(items);
}

} // namespace

void addKeyedColumns(StepSchema &part, size_t rowWords, uint64_t rows) {
  part.add({"keys_" + std::to_string(part.fields.size()), ScalarType::I64},
           Domain::ofLength(rows));
  part.add(rowsField(part, rowWords), Domain::ofLength(rows));
}

void addBoxColumn(StepSchema &part, size_t rowWords, const Domain &boxes) {
  part.add(rowsField(part, rowWords), boxes);
}

Expected<Tables> Tables::read(const Reduction &reduction, const Part &part,
                              int32_t rank, int64_t step) {
  Tables own{rank, *part.partial};
  for (int64_t held : part.heldSteps)
    own.samples.push_back({held, 1});
  if (!part.isHeld)
    own.samples.push_back({step, 1});
  const Error malformed{"rank " + std::to_string(rank) + "'s share of the " +
                        quote(reduction.name()) + " is malformed"};
  ColumnReader columns(part);
  if (const std::optional<BinnedFields> &fields = own.partial.binned) {
    if (!reduction.scatters())
      return malformed;
    Bins bins(reduction);
    std::optional<RowTable> table =
        bins.suits(*fields) && own.partial.grids.empty() &&
                own.partial.ranges.size() == bins.shape.size()
            ? columns.keyed({bins.layout(*fields)})
            : std::nullopt;
    if (!table || (!bins.keyAxis && !hasKeysBelow(*table, bins.slots)))
      return malformed;
    own.tables.push_back(std::move(*table));
  }
  for (const ReducedGrid &grid : own.partial.grids) {
    if (reduction.scatters() || !GridRows::suits(reduction, grid))
      return malformed;
    GridRows plan(reduction, grid);
    std::optional<RowTable> table =
        plan.probes ? columns.keyed(plan.rule) : columns.boxes(plan);
    if (!table || !hasKeysBelow(*table, plan.keys()))
      return malformed;
    own.tables.push_back(std::move(*table));
  }
  return own;
}

uint64_t Tables::sizeBytes() const {
  uint64_t total = 0;
  for (const RowTable &table : tables)
    total += table.words().size_bytes();
  return total;
}

Status Tables::merge(const Reduction &reduction, Tables more, bool isLater) {
  auto disagree = [&](const std::string &own, const std::string &theirs) {
    return Error{isLater ? "the outputs of a window differ: one has " + own +
                               ", and a later one " + theirs
                         : "ranks disagree on what is reduced: rank " +
                               std::to_string(more.firstRank) + " has " +
                               theirs + ", but rank " +
                               std::to_string(firstRank) + " has " + own};
  };
  std::map<int64_t, uint64_t> ranks;
  for (const auto *list : {&samples, &more.samples})
    for (Sample sample : *list)
      ranks[sample.step] += sample.ranks;
  samples = more.samples = transformed(
      ranks, [](auto each) { return Sample{each.first, each.second}; });
  // A rank with no records may have put its fields in any way.
  auto lacksRows = [](const Tables &each) {
    return each.partial.isEmpty() ||
           (each.partial.binned && each.tables[0].size() == 0);
  };
  if (lacksRows(*this) && !more.partial.isEmpty() &&
      (partial.isEmpty() || isLater || !lacksRows(more))) {
    *this = std::move(more);
  } else if (more.partial.binned && !lacksRows(more)) {
    if (isLater)
      partial.ranges = more.partial.ranges;
    if (partial != more.partial)
      return disagree(describeBins(partial), describeBins(more.partial));
    tables[0] = RowTable::merged(tables[0], more.tables[0],
                                 {Bins(reduction).layout(*partial.binned)});
  } else {
    for (size_t i = 0; i < more.partial.grids.size(); ++i) {
      const ReducedGrid &grid = more.partial.grids[i];
      size_t own =
          std::ranges::find(partial.grids, grid.field.name,
                            [](auto &each) { return each.field.name; }) -
          partial.grids.begin();
      if (own == partial.grids.size()) {
        partial.grids.push_back(grid);
        tables.push_back(std::move(more.tables[i]));
        continue;
      }
      auto spell = [](const ReducedGrid &each) {
        return quote(describe(each.field)) + " as a grid of shape " +
               describe(each.shape);
      };
      if (partial.grids[own] != grid)
        return disagree(spell(partial.grids[own]), spell(grid));
      RowRule rule = GridRows(reduction, grid).rule;
      rule.areCopies &= !isLater;
      tables[own] = RowTable::merged(tables[own], more.tables[i], rule);
    }
  }
  return {};
}

Expected<Tables> mergeRanks(const Reduction &reduction,
                            std::span<const int32_t> firstRanks,
                            const std::function<Expected<Tables>(size_t)> &open,
                            bool areLater) {
  auto mergeRange = [&](auto &self, size_t first,
                        size_t end) -> Expected<Tables> {
    if (end - first <= 1)
      return first == end ? Tables() : open(first);
    // The two branches differ in the highest bit in which any two ranks do.
    auto bit = int32_t(
        std::bit_floor(uint32_t(firstRanks[first] ^ firstRanks[end - 1])));
    size_t middle = first;
    while (!(firstRanks[middle] & bit))
      ++middle;
    Expected<Tables> lower = self(self, first, middle);
    Expected<Tables> upper = lower ? self(self, middle, end) : lower.error();
    Status merged = upper ? lower->merge(reduction, std::move(*upper), areLater)
                          : upper.error();
    return merged ? std::move(lower) : merged.error();
  };
  return mergeRange(mergeRange, 0, firstRanks.size());
}

} // namespace ds
