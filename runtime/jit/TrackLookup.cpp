#include "runtime/jit/TrackLookup.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Scalars.h"

#include <algorithm>
#include <cstring>

namespace ds {

size_t TrackLookup::rowBytes() const {
  size_t total = 0;
  for (const Field &column : columns.subspan(1))
    total += column.recordBytes();
  return total;
}

Status TrackLookup::check() const {
  if (view.count > 0 && view.records->rowBytes() != rowBytes())
    return Error{"first() reads other fields than it did when the records "
                 "were selected"};
  return {};
}

void TrackLookup::readIds(const BlockInput &block, uint32_t field) {
  ids.emplace(block.read(field));
  idType = block.fields[field].type;
  missingIds = missingValues(block.attributes, block.fields[field]);
}

void TrackLookup::next(uint64_t count, std::span<std::byte *const> to) {
  packed.resize(std::max(packed.size(), count));
  found.resize(packed.size());
  const std::byte *given =
      ids->next(count, reinterpret_cast<std::byte *>(packed.data()));
  std::span wide(reinterpret_cast<int64_t *>(to[1]), count);
  std::fill_n(to[0], count,
              std::byte(selects ? Standing::Candidate : Standing::PassedOver));
  withType(idType, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      for (uint64_t i = 0; i < count; ++i)
        wide[i] = int64_t(+load<T>(given, i));
      for (size_t k = 0; k < missingIds.size() / sizeof(T); ++k)
        for (uint64_t i = 0; i < count; ++i)
          if (load<T>(given, i) == load<T>(missingIds.data(), k))
            to[0][i] = std::byte(Standing::PassedOver);
    }
  });
  for (auto [place, row] : view.records->find(wide, view.count, found.data())) {
    to[0][place] = std::byte(Standing::Tracked);
    const std::byte *value = view.records->row(row) + sizeof(int64_t);
    for (size_t i = 2; i < columns.size(); ++i) {
      size_t sizeBytes = columns[i].recordBytes();
      std::memcpy(to[i] + place * sizeBytes, value, sizeBytes);
      value += sizeBytes;
    }
  }
}

bool TrackLookup::addColumns(uint64_t capacity, std::vector<std::byte *> &to) {
  return std::ranges::all_of(columns, [&](const Field &column) {
    uint64_t sizeBytes =
        alignUp(capacity * column.recordBytes(), columnAlignment);
    return to.emplace_back(written.emplace_back(sizeBytes).data()) != nullptr;
  });
}

Expected<Arrivals> TrackLookup::arrivals(uint64_t kept,
                                         uint64_t mostBytes) const {
  std::span standing(written[0].data(), kept);
  const auto isNew = std::byte(Standing::Candidate);
  Arrivals all{uint64_t(std::ranges::count(standing, isNew))};
  if (all.count * rowBytes() > mostBytes)
    return Error{"too many records are selected at once"};
  all.rows.reserve(all.count * rowBytes());
  for (uint64_t record = 0; all.count > 0 && record < kept; ++record)
    for (size_t i = 1; standing[record] == isNew && i < columns.size(); ++i) {
      size_t sizeBytes = columns[i].recordBytes();
      const std::byte *value = written[i].data() + record * sizeBytes;
      all.rows.insert(all.rows.end(), value, value + sizeBytes);
    }
  return all;
}

} // namespace ds
