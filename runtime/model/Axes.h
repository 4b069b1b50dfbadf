// The names of a grid's axes, which its attribute `dimensions` gives.
#pragma once

#include "runtime/model/Attributes.h"
#include "runtime/model/Grid.h"

namespace ds {

using AxisNames = std::vector<std::string>;

/// The axis that counts a vector's components, and not cells.
inline constexpr std::string_view componentAxis = "component";

AxisNames splitAxisNames(std::string_view text);

/// From the field's `dimensions`, or its group's. A field of one dimension that
/// is named as an axis lies along that. None if nothing names all `dims`.
AxisNames axisNames(const Attributes &attributes, std::string_view field,
                    size_t dims);

/// For two grids with as many axes: whether those at some place are different
/// ones. Unlike names alone do not show that, since a staggered axis usually
/// has its own. A grid that has both names does.
bool areOtherAxes(const Attributes &attributes, const AxisNames &a,
                  const AxisNames &b);

/// Whether another grid has all its axes and more. Several ranks then need the
/// same cells of it, and each may put them.
bool mayRepeatCells(const Attributes &attributes, std::string_view field);

/// Fails if the grid's own `dimensions`, `origin` or `spacing` are for another
/// number of axes.
Status checkGeometry(const Attributes &attributes, std::string_view field,
                     const Shape &shape);

} // namespace ds
