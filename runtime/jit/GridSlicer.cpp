#include "runtime/jit/GridSlicer.h"

#include "runtime/jit/SweptCells.h"
#include "runtime/model/Paths.h"

#include <algorithm>

namespace ds {

GridSlicer::GridSlicer(const Projection &projection, const BlockInput &block)
    : projection(projection), block(block) {
  const std::vector<Slice::Range> &ranges = projection.slice.ranges;
  for (size_t i = 0; !ranges.empty() && i < block.fields.size(); ++i) {
    const Shape &shape = block.setOf(i).shape;
    AxisNames axes =
        axisNames(block.attributes, block.fields[i].name, shape.size());
    if (axes.size() - std::ranges::count(axes, componentAxis) != ranges.size())
      continue;
    auto range = ranges.begin();
    for (size_t d = 0; d < axes.size(); ++d)
      if (axes[d] != componentAxis)
        byAxis.try_emplace(axes[d], Along{*range++, shape[d]});
  }
}

Expected<Cut> GridSlicer::cutOf(const Shape &shape, const AxisNames &axes,
                                std::optional<size_t> components) const {
  if (auto named = std::ranges::find(axes, componentAxis); named != axes.end())
    components = named - axes.begin();
  Slice own = projection.slice;
  if (!own.appliesTo(shape.size() - components.has_value())) {
    own.ranges.clear();
    for (const std::string &axis : axes)
      own.ranges.push_back(byAxis.contains(axis) ? byAxis.at(axis).range
                                                 : Slice::Range());
    if (std::ranges::count(own.ranges, Slice::Range()) == std::ssize(axes))
      return Cut();
  } else if (components) {
    own.ranges.emplace(own.ranges.begin() + ptrdiff_t(*components));
  }
  Expected<Cut> cut = own.resolve(shape);
  return cut ? cut : errorAt(projection.sliceOrigin, cut.error().message);
}

Expected<Cut> GridSlicer::cutOf(size_t field) const {
  if (projection.slice.ranges.empty())
    return Cut();
  Shape shape = setOf(field).shape;
  std::optional<size_t> components;
  if (auto read = std::ranges::find(projection.aligned, field, &GridRef::field);
      read != projection.aligned.end() && read->components > 1)
    if (Expected<size_t> axis = findComponentAxis(*read, projection, block))
      components = *axis;
  return cutOf(
      shape,
      axisNames(block.attributes, block.fields[field].name, shape.size()),
      components);
}

Domain GridSlicer::setOf(size_t field) const {
  Domain set = block.setOf(field);
  if (auto axis = byAxis.find(leafOf(block.fields[field].name));
      axis != byAxis.end() && set.kind() == FieldKind::Array &&
      int64_t(set.ownedCells()) == axis->second.extent)
    set.shape = {axis->second.extent};
  return set;
}

} // namespace ds
