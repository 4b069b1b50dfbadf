#include "runtime/store/write/Assembly.h"

#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <map>

namespace ds {
namespace {

AssembledField startField(const StepSchema &part, size_t column) {
  const Domain &set = part.setOf(column);
  return {{.field = part.fields[column],
           .kind = set.kind(),
           .shape = set.isGrid() ? set.shape : Shape{0},
           .cut = set.cut,
           .group = set.group}};
}

std::string describe(const StoredField &stored) {
  std::string text = quote(describe(stored.field));
  if (stored.kind == FieldKind::Grid)
    return text + " as a grid of shape " + ds::describe(stored.shape);
  return text +
         (stored.kind == FieldKind::Array ? " as an array" : " as records");
}

Status addShare(AssembledField &whole, const RankPart &rank, size_t column) {
  const Part &part = *rank.part;
  AssembledField own = startField(part, column);
  own.mayRepeat = whole.mayRepeat;
  if (whole.shares.empty())
    whole = own;
  bool isGrid = whole.kind == FieldKind::Grid;
  if (own.field != whole.field || own.kind != whole.kind ||
      (isGrid && own.shape != whole.shape))
    return Error{"ranks disagree on the fields: rank " +
                 std::to_string(rank.rank) + " has " + describe(own) +
                 ", but rank " + std::to_string(whole.patches[0].rank) +
                 " has " + describe(whole)};

  uint64_t offsetBytes = 0;
  for (Patch patch : part.setOf(column).patches) {
    if (!isGrid)
      patch[0].offset =
          std::exchange(whole.shape[0], whole.shape[0] + patch[0].count);
    whole.places.push_back({whole.shares.size(), offsetBytes});
    offsetBytes += cellsInMemory(patch) * whole.field.recordBytes();
    whole.patches.push_back({rank.rank, std::move(patch)});
  }
  whole.shares.push_back({&part, column, rank.rank});
  return {};
}

/// Finds the ranks that have just the cells of a grid that a lower one has.
class Repeats {
public:
  Expected<bool> isRepeat(const RankPart &rank, size_t column) {
    const Part &part = *rank.part;
    Domain cells = part.setOf(column).after({});
    auto [entry, isNew] = firsts.try_emplace(
        {part.fields[column].name, cells.shape, cells.patches}, rank.rank,
        checksumOf(part, column));
    auto [firstRank, sum] = entry->second;
    if (!isNew && sum && checksumOf(part, column).value_or(*sum) != sum)
      return unlikeCopies(part.fields[column].name, rank.rank, firstRank);
    return !isNew;
  }

private:
  /// Of the owned cells. Absent if the part is only described.
  static std::optional<uint64_t> checksumOf(const Part &part, size_t column) {
    if (part.columns.empty())
      return std::nullopt;
    RunningChecksum sum;
    (void)part.forEachPiece(
        column,
        [&](ByteSpan piece) {
          sum.add(piece);
          return Status();
        },
        /*ownedOnly=*/true);
    return sum.value();
  }

  std::map<std::tuple<std::string, Shape, std::vector<Patch>>,
           std::pair<int32_t, std::optional<uint64_t>>>
      firsts;
};

/// The fields of a group's records, as one rank has them.
struct GroupFields {
  std::vector<Field> fields;
  std::optional<int32_t> rank; ///< Absent if it has no such records.
};

/// For each group, those of the first rank that has records, else the most that
/// any rank put.
Expected<std::map<std::string, GroupFields>>
agreeOnRecords(std::span<const RankPart> parts) {
  std::map<std::string, GroupFields> groups;
  for (const auto &[rank, part] : parts) {
    std::map<std::string, GroupFields> own;
    for (size_t i = 0; i < part->fields.size(); ++i)
      if (const Domain &set = part->setOf(i); set.group) {
        own[*set.group].fields.push_back(part->fields[i]);
        if (!set.patches.empty())
          own[*set.group].rank = rank;
      }
    for (auto &[name, group] : own) {
      GroupFields &agreed = groups[name];
      if (agreed.rank && group.rank &&
          !std::ranges::is_permutation(group.fields, agreed.fields))
        return Error{"ranks disagree on the fields: rank " +
                     std::to_string(rank) + " has " +
                     ds::describe(group.fields) + ", but rank " +
                     std::to_string(*agreed.rank) + " has " +
                     ds::describe(agreed.fields)};
      if (!agreed.rank &&
          (group.rank || group.fields.size() > agreed.fields.size()))
        agreed = std::move(group);
    }
  }
  return groups;
}

Status checkOverlaps(const StoredField &grid) {
  std::vector<const Patch *> patches;
  for (const RankPatch &each : grid.patches)
    patches.push_back(&each.patch);
  auto pair = findOverlap(patches);
  if (!pair)
    return {};
  auto name = [&](size_t i) {
    return "rank " + std::to_string(grid.patches[i].rank) + "'s patch " +
           ds::describe(*patches[i]);
  };
  return Error{"in the grid " + quote(grid.field.name) + ", " +
               name(pair->first) + " overlaps " + name(pair->second)};
}

Status checkGridsRead(std::span<const RankPart> parts) {
  std::map<std::string_view, StoredField> grids;
  for (const auto &[rank, part] : parts)
    for (const auto &[name, domain] : part->gridsRead) {
      if (domain.patches.empty())
        continue;
      StoredField &whole =
          grids
              .try_emplace(name,
                           StoredField{{name}, FieldKind::Grid, domain.shape})
              .first->second;
      if (domain.shape != whole.shape)
        return Error{"ranks disagree on the grid " + quote(name) + ": rank " +
                     std::to_string(rank) + " gives the shape " +
                     ds::describe(domain.shape) + ", but rank " +
                     std::to_string(whole.patches[0].rank) + " gives " +
                     ds::describe(whole.shape)};
      for (const Patch &patch : domain.patches)
        whole.patches.push_back({rank, patch});
    }
  for (const auto &[name, whole] : grids)
    if (Status apart = checkOverlaps(whole); !apart)
      return apart;
  return {};
}

} // namespace

Error unlikeCopies(const std::string &grid, int32_t rank, int32_t earlierRank) {
  return {"ranks " + std::to_string(earlierRank) + " and " +
          std::to_string(rank) + " put the same cells of the grid " +
          quote(grid) + ", with different values"};
}

Expected<std::vector<AssembledField>> assemble(std::span<const RankPart> parts,
                                               const RepeatTest &mayRepeat) {
  if (Status fit = checkGridsRead(parts); !fit)
    return fit.error();
  auto records = agreeOnRecords(parts);
  if (!records)
    return records.error();
  std::vector<AssembledField> fields;
  std::map<std::string_view, size_t> places;
  for (const auto &[name, group] : *records)
    for (const Field &field : group.fields) {
      places[field.name] = fields.size();
      fields.push_back({{.field = field, .shape = {0}, .group = name}});
    }
  Repeats repeats;
  for (const RankPart &rank : parts) {
    const Part &part = *rank.part;
    for (size_t i = 0; i < part.fields.size(); ++i) {
      if (part.setOf(i).group && part.setOf(i).patches.empty())
        continue;
      auto [place, isNew] =
          places.try_emplace(part.fields[i].name, fields.size());
      if (isNew)
        fields.push_back(startField(part, i));
      AssembledField &whole = fields[place->second];
      if (part.columnBytes(i) == 0)
        continue;
      if (const Domain &set = part.setOf(i); whole.shares.empty())
        whole.mayRepeat = mayRepeat && set.isGrid() &&
                          mayRepeat(whole.field.name, set.shape.size());
      Expected<bool> isRepeat =
          whole.mayRepeat ? repeats.isRepeat(rank, i) : false;
      if (!isRepeat)
        return isRepeat.error();
      if (Status added = *isRepeat ? Status() : addShare(whole, rank, i);
          !added)
        return added.error();
    }
  }
  const AssembledField *checked = nullptr;
  for (const AssembledField &field : fields) {
    if (field.kind != FieldKind::Grid ||
        (checked && checked->patches == field.patches))
      continue;
    if (Status apart = checkOverlaps(field); !apart)
      return apart.error();
    checked = &field;
  }
  return fields;
}

} // namespace ds
