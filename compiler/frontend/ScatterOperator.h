// A `binning` or a `deposit` is one more operator at the end of its chain. It
// is written here in the operators' own language, so that it reads groups,
// grids and missing values as any other does, and is fused and vectorized with
// them.
#pragma once

#include "compiler/frontend/Binder.h"

namespace ds {

/// The generated operator calls this, which becomes a `ds.scatter`:
///   void scatter(long share, long base, double slot, double weight, values...)
inline constexpr std::string_view scatterName = "scatter";

/// Adds that operator to a service whose names have been resolved.
Status appendScatter(const Reduction &reduction, const Layout &block,
                     BoundService &service);

} // namespace ds
