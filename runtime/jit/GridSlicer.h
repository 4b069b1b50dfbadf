// What a service's slice takes of each field. It applies to the grids that have
// as many dimensions as it has, and along their named axes to other fields.
#pragma once

#include "abi/Image.h"
#include "runtime/model/Axes.h"
#include "runtime/model/BlockInput.h"

#include <map>

namespace ds {

class GridSlicer {
public:
  /// Both must outlive it.
  GridSlicer(const Projection &projection, const BlockInput &block);

  /// `components` is the place of an axis that the slice does not count.
  Expected<Cut> cutOf(const Shape &shape, const AxisNames &axes,
                      std::optional<size_t> components = {}) const;
  Expected<Cut> cutOf(size_t field) const;
  /// The field's set, but for an array that is all of an axis's coordinates:
  /// that is a grid.
  Domain setOf(size_t field) const;

private:
  struct Along {
    Slice::Range range;
    int64_t extent = 0;
  };

  const Projection &projection;
  const BlockInput &block;
  std::map<std::string, Along, std::less<>> byAxis;
};

} // namespace ds
