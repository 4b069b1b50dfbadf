// Supplies a tile's records with what is known of their ids, and collects those
// that the kernel selects.
#pragma once

#include "runtime/jit/Buffer.h"
#include "runtime/journal/TrackStore.h"
#include "runtime/model/BlockInput.h"

namespace ds {

class TrackLookup {
public:
  /// `columns` are a Projection's `trackColumns`. All must outlive it.
  TrackLookup(TrackView view, bool selects, std::span<const Field> columns)
      : view(std::move(view)), selects(selects), columns(columns) {}

  /// Fails if the rows are not those that the operators read.
  Status check() const;

  void readIds(const BlockInput &block, uint32_t field);
  /// Writes the next records' Standing, id and first values, in that order.
  void next(uint64_t count, std::span<std::byte *const> to);

  /// Adds room for the kernel to write those columns. False if there is none.
  bool addColumns(uint64_t capacity, std::vector<std::byte *> &to);
  /// Of the records that it has written there. Fails past `mostBytes`.
  Expected<Arrivals> arrivals(uint64_t kept, uint64_t mostBytes) const;

private:
  size_t rowBytes() const;

  TrackView view;
  bool selects;
  std::span<const Field> columns;
  std::optional<CellReader> ids;
  ScalarType idType = ScalarType::I64;
  Bytes missingIds;
  std::vector<int64_t> packed;
  std::vector<TrackedRecords::Found> found;
  std::vector<Buffer> written;
};

} // namespace ds
