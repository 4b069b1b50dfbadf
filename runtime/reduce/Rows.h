// A row of a reduction's table: the running sums of one bin or box. All zeros
// is a row that has seen nothing, so a table needs no start but to be cleared.
#pragma once

#include "runtime/model/Reduction.h"
#include "runtime/reduce/Sums.h"

#include <bit>
#include <cmath>

namespace ds {

Sums sumsFor(std::span<const Stat> statistics);

/// A row's values, one after another.
using RowLayout = std::vector<Sums>;

size_t wordsOf(const RowLayout &layout);
void mergeRow(const RowLayout &layout, Word *to, const Word *later);

} // namespace ds
