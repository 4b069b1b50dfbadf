// What the cells of a grid that no rank has read as.
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/StoredField.h"

namespace ds {

/// Whether it has holes, and is of integers, which have no NaN to mark them.
bool needsFill(const StoredField &field);

/// Gives it the first of its `missing` values, or else a fill outside `range`,
/// that of its cells: netCDF's default for the type, or else one of the type's
/// ends, or else that of a wider type.
void chooseFill(StoredField &field, const Range &range, ByteSpan missing);

/// A scalar of the dataset's type: NaN, the field's fill, or else 0.
Bytes holeValue(const StoredField &field);
/// `cells` have the field's own type.
void fillWithHoles(const StoredField &field, std::span<std::byte> cells);
/// Whether `box` has a hole for which the field's own type has no value left.
bool hasUnmarkedHole(const StoredField &field, const Patch &box);
/// Says so, and that the reader should follow `advice`.
Error unmarkedHole(const StoredField &field, const std::string &advice);
/// The cells of `box` in a wider type. Holes get NaN, or netCDF's default for
/// that type.
Bytes widenCells(const StoredField &field, const Patch &box, ByteSpan cells,
                 ScalarType type);

/// The fill is the dataset's attribute `_FillValue`, as netCDF has it.
void writeFill(hid_t dataset, const StoredField &field);
/// Also gives a widened field its own type back.
void readFill(hid_t dataset, StoredField &field);

} // namespace ds
