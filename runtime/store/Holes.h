// What the cells of a grid that no rank has read as.
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/StoredField.h"

namespace ds {

/// Whether it has holes, and is of integers, which have no NaN to mark them.
bool needsFill(const StoredField &field);

/// A value outside `range`, that of the grid's cells: netCDF's default for the
/// type, or else one of its ends. Empty if the cells span the whole type.
Bytes chooseFill(ScalarType type, const Range &range);

/// A scalar: NaN, the field's fill, or else 0.
Bytes holeValue(const StoredField &field);
void fillWithHoles(const StoredField &field, std::span<std::byte> cells);

/// The fill is the dataset's attribute `_FillValue`, as netCDF has it.
void writeFill(hid_t dataset, const StoredField &field);
void readFill(hid_t dataset, StoredField &field);

} // namespace ds
