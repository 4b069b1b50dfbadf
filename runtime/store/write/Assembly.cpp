#include "runtime/store/write/Assembly.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <map>

namespace ds {
namespace {

FieldKind kindOf(const Domain *domain) {
  if (!domain)
    return FieldKind::Records;
  return domain->isGrid() ? FieldKind::Grid : FieldKind::Array;
}

AssembledField startField(const Part &part, size_t column) {
  const Domain *domain = part.domain(column);
  if (kindOf(domain) != FieldKind::Grid)
    return {{part.fields[column], kindOf(domain), {0}}};
  return {
      {part.fields[column], FieldKind::Grid, domain->shape, {}, domain->cut}};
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
  if (whole.shares.empty())
    whole = own;
  bool isGrid = whole.kind == FieldKind::Grid;
  if (own.field != whole.field || own.kind != whole.kind ||
      (isGrid && own.shape != whole.shape))
    return Error{"ranks disagree on the fields: rank " +
                 std::to_string(rank.rank) + " has " + describe(own) +
                 ", but rank " + std::to_string(whole.patches[0].rank) +
                 " has " + describe(whole)};

  const Domain records = Domain::ofLength(part.count);
  uint64_t offsetBytes = 0;
  for (Patch patch :
       (part.domain(column) ? *part.domain(column) : records).patches) {
    if (!isGrid)
      patch[0].offset =
          std::exchange(whole.shape[0], whole.shape[0] + patch[0].count);
    whole.places.push_back({whole.shares.size(), offsetBytes});
    offsetBytes += cellsInMemory(patch) * whole.field.recordBytes();
    whole.patches.push_back({rank.rank, std::move(patch)});
  }
  whole.shares.push_back({&part, column});
  return {};
}

/// The record fields of the first rank that has records, else the most that any
/// rank put.
Expected<std::vector<Field>> agreeOnRecords(std::span<const RankPart> parts) {
  std::vector<Field> agreed;
  std::optional<int32_t> first;
  for (const auto &[rank, part] : parts) {
    std::vector<Field> own = part->recordFields();
    if (first && part->count > 0 && !std::ranges::is_permutation(own, agreed))
      return Error{"ranks disagree on the fields: rank " +
                   std::to_string(rank) + " has " + ds::describe(own) +
                   ", but rank " + std::to_string(*first) + " has " +
                   ds::describe(agreed)};
    if (!first && (part->count > 0 || own.size() > agreed.size()))
      agreed = std::move(own);
    if (!first && part->count > 0)
      first = rank;
  }
  return agreed;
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

Expected<std::vector<AssembledField>>
assemble(std::span<const RankPart> parts) {
  if (Status fit = checkGridsRead(parts); !fit)
    return fit.error();
  Expected<std::vector<Field>> records = agreeOnRecords(parts);
  if (!records)
    return records.error();
  std::vector<AssembledField> fields;
  std::map<std::string_view, size_t> places;
  for (const Field &field : *records) {
    places[field.name] = fields.size();
    fields.push_back({{field, FieldKind::Records, {0}}});
  }
  for (const RankPart &rank : parts) {
    const Part &part = *rank.part;
    for (size_t i = 0; i < part.fields.size(); ++i) {
      if (!part.domain(i) && part.count == 0)
        continue;
      auto [place, isNew] =
          places.try_emplace(part.fields[i].name, fields.size());
      if (isNew)
        fields.push_back(startField(part, i));
      if (part.columnBytes(i) > 0)
        if (Status added = addShare(fields[place->second], rank, i); !added)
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
