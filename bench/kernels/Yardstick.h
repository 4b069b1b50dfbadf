// The table's workloads written by hand for AVX2, each for its one layout, for
// whole tiles, and with no regard for NaN. They stream and checksum their
// columns through the product's ColumnWriter.
#pragma once

#include "bench/kernels/Plain.h"

namespace ds::bench {

/// Counts must be a multiple of this, except for a plain copy.
inline constexpr size_t yardstickTile = 256;

using Yardstick = void (*)(Work &work, uint64_t *checksums);

void boxColumnsDense(Work &work, uint64_t *checksums);
void boxColumnsSparse(Work &work, uint64_t *checksums);
void boxColumnsSkipping(Work &work, uint64_t *checksums);
void boxInterleaved(Work &work, uint64_t *checksums);
void copySevenColumns(Work &work, uint64_t *checksums);
void copyManyFields(Work &work, uint64_t *checksums);
void copyGrid(Work &work, uint64_t *checksums);
void copyWithStatistics(Work &work, uint64_t *checksums);
void tails(Work &work, uint64_t *checksums);

} // namespace ds::bench
