#include "runtime/reduce/Grids.h"

#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <map>

namespace ds {
namespace {

/// The grid's own or its group's, as it was before any cut.
const Attribute *uncut(const ReducedGrid &grid, const Attributes &attributes,
                       const std::string &leaf) {
  const Attribute *found =
      grid.cut.empty() ? nullptr
                       : attributes.find(grid.field.name, "uncut_" + leaf);
  return found ? found : attributes.nearest(grid.field.name, leaf);
}

size_t uncutDims(const ReducedGrid &grid) {
  return std::max(grid.cut.size(), grid.shape.size());
}

AxisNames uncutNames(const ReducedGrid &grid, const Attributes &attributes) {
  const Attribute *given = uncut(grid, attributes, "dimensions");
  AxisNames names = given ? splitAxisNames(given->text()) : AxisNames();
  return names.size() == uncutDims(grid)
             ? names
             : axisNames(attributes, grid.field.name, uncutDims(grid));
}

/// A single cell stays a grid.
template <class T>
std::vector<T> afterCut(const ReducedGrid &grid, std::vector<T> all) {
  for (size_t d = grid.cut.size(); d-- > 0 && all.size() > 1;)
    if (grid.cut[d].dropped)
      all.erase(all.begin() + ptrdiff_t(d));
  return all;
}

size_t countAxes(const Reduction &reduction) {
  if (const auto *boxes = reduction.as<Coarsening>())
    return boxes->by.size();
  const auto *probes = reduction.as<Probes>();
  return probes ? probes->points[0].size() : 0;
}

Shape divided(const Shape &shape, const Shape &by) {
  Shape boxes;
  for (size_t d = 0; d < shape.size(); ++d)
    boxes.push_back((shape[d] + by[d] - 1) / by[d]);
  return boxes;
}

/// Matches each grid's axes with those of the reduction: by their order if it
/// has as many, and otherwise by the names that such grids give them.
class AxisMatcher {
public:
  AxisMatcher(const Reduction &reduction, const Attributes &attributes)
      : dims(countAxes(reduction)), attributes(attributes) {}

  /// False unless the grid has all the axes.
  bool learnFrom(const ReducedGrid &grid) {
    std::vector<int32_t> axes = inOrder(grid);
    AxisNames names = axisNamesOf(grid, attributes);
    for (size_t d = 0; d < names.size() && !axes.empty(); ++d)
      if (axes[d] != ReducedGrid::passes)
        byName.try_emplace(names[d], axes[d], grid.shape[d]);
    return !axes.empty();
  }

  /// Empty if nothing says.
  std::vector<int32_t> match(const ReducedGrid &grid) const {
    if (dims == 0)
      return std::vector(grid.shape.size(), ReducedGrid::passes);
    if (std::vector<int32_t> axes = inOrder(grid); !axes.empty())
      return axes;
    return transformed(axisNamesOf(grid, attributes), [&](const auto &name) {
      auto known = byName.find(name);
      return known == byName.end() ? ReducedGrid::passes : known->second.first;
    });
  }

  bool isAxis(std::string_view name, int64_t extent) const {
    auto known = byName.find(name);
    return known != byName.end() && known->second.second == extent;
  }

  const size_t dims;

private:
  std::vector<int32_t> inOrder(const ReducedGrid &grid) const {
    AxisNames names = axisNamesOf(grid, attributes);
    std::vector<int32_t> axes;
    int32_t next = 0;
    for (size_t d = 0; d < grid.shape.size(); ++d)
      axes.push_back(!names.empty() && names[d] == componentAxis
                         ? ReducedGrid::passes
                         : next++);
    return dims == 0 || size_t(next) == dims ? axes : std::vector<int32_t>();
  }

  const Attributes &attributes;
  /// With its extent.
  std::map<std::string, std::pair<int32_t, int64_t>, std::less<>> byName;
};

/// A weight whose axes have no names is matched by its shape, and only with the
/// grids that have every axis.
bool takesWeight(const ReducedGrid &grid,
                 const std::vector<int32_t> &weightAxes, size_t dims) {
  return std::ranges::all_of(
      weightAxes.empty() ? countTo(int32_t(dims)) : weightAxes,
      [&](int32_t axis) { return std::ranges::count(grid.axes, axis) > 0; });
}

} // namespace

AxisNames axisNamesOf(const ReducedGrid &grid, const Attributes &attributes) {
  AxisNames names = uncutNames(grid, attributes);
  return names.empty() ? names : afterCut(grid, std::move(names));
}

Expected<std::vector<AxisPlace>> placesOf(const ReducedGrid &grid,
                                          const Attributes &attributes) {
  const std::string &name = grid.field.name;
  AxisNames names = uncutNames(grid, attributes);
  size_t components = std::ranges::find(names, componentAxis) - names.begin();
  std::vector<AxisPlace> places(uncutDims(grid));
  for (auto [leaf, member] : {std::pair{"origin", &AxisPlace::origin},
                              {"spacing", &AxisPlace::spacing}}) {
    const Attribute *given = uncut(grid, attributes, leaf);
    if (!given && attributes.nearest(name, "gridSpacing"))
      return Error{quote(name) + " has openPMD's 'gridSpacing', but no " +
                   quote(leaf)};
    given = given ? given : attributes.find(leaf);
    if (!given || given->isText())
      continue;
    std::vector<double> values = given->numbers();
    if (values.size() == 1 && member == &AxisPlace::spacing)
      values.resize(places.size(), values[0]);
    if (components < names.size() && values.size() + 1 == places.size())
      values.insert(values.begin() + ptrdiff_t(components), 1);
    if (values.size() != places.size())
      return Error{"the attribute " + quote(given->name) + " is " +
                   given->describeValue() + ", but the grid " + quote(name) +
                   " has " + plural(places.size(), "dimension")};
    for (size_t d = 0; d < places.size(); ++d)
      places[d].*member = values[d];
  }
  for (size_t d = 0; d < grid.cut.size(); ++d) {
    places[d].origin += places[d].spacing * double(grid.cut[d].start);
    places[d].spacing *= double(grid.cut[d].step);
  }
  return afterCut(grid, std::move(places));
}

Expected<std::vector<TakenGrid>>
chooseGrids(const Reduction &reduction, const StepSchema &fields,
            size_t firstCopy, const Attributes &attributes,
            const std::optional<ReducedGrid> &weight) {
  AxisMatcher matcher(reduction, attributes);
  std::vector<TakenGrid> all, taken;
  bool fits = false;
  for (size_t i = 0; i < fields.fields.size(); ++i) {
    const Domain &set = fields.setOf(i);
    all.push_back({i, set, {fields.fields[i], set.shape, set.cut}});
    fits |= set.isGrid() && matcher.learnFrom(all.back().grid);
  }
  std::string asked =
      quote(reduction.name()) + " takes grids" +
      (matcher.dims ? " of " + plural(matcher.dims, "dimension") : "");
  if (!fits)
    return Error{asked + ", and there is none" +
                 (matcher.dims ? "" : "; records need a 'binning'")};
  for (TakenGrid &each : all) {
    ReducedGrid &grid = each.grid;
    const std::string &name = grid.field.name;
    auto length = int64_t(each.set.ownedCells());
    bool isCoordinates = grid.isCoordinates =
        each.set.isGrid()
            ? grid.shape.size() == 1 &&
                  matcher.isAxis(leafOf(name), grid.shape[0])
            : each.field >= firstCopy && matcher.isAxis(leafOf(name), length);
    // Each rank that has those as an array has them all.
    bool isArray = !each.set.isGrid();
    if (isArray && !isCoordinates)
      continue;
    if (isArray)
      each.set = {grid.shape = {length}, each.set.patches};
    grid.axes = matcher.match(grid);
    bool isWeight = weight && weight->field.name == name;
    if (grid.axes.empty() && !isWeight)
      return Error{asked + ", but " + quote(name) + " has the shape " +
                   describe(grid.shape) + "; name its axes in " +
                   quote(name + "/dimensions") + ", or leave it out of 'keep'"};
    grid.isWeighted = weight && !isWeight && !isCoordinates &&
                      takesWeight(grid, matcher.match(*weight), matcher.dims);
    grid.mayRepeat = each.field >= firstCopy &&
                     (isArray || mayRepeatCells(attributes, name));
    bool isCrossed = std::ranges::count(grid.axes, ReducedGrid::passes) <
                     std::ssize(grid.axes);
    if (!grid.axes.empty() && !each.set.patches.empty() &&
        (isCrossed || !reduction.as<Probes>()))
      taken.push_back(std::move(each));
  }
  return taken;
}

bool GridRows::suits(const Reduction &reduction, const ReducedGrid &grid) {
  return !grid.shape.empty() && grid.axes.size() == grid.shape.size() &&
         isValid(Domain{grid.shape, {wholeOf(grid.shape)}}) &&
         grid.field.components > 0 && grid.field.components <= UINT16_MAX &&
         (grid.cut.empty() ||
          afterCut(grid, grid.cut).size() == grid.shape.size()) &&
         std::ranges::all_of(grid.axes, [&](int32_t axis) {
           return axis >= ReducedGrid::passes &&
                  axis < int32_t(countAxes(reduction));
         });
}

GridRows::GridRows(const Reduction &reduction, const ReducedGrid &grid)
    : grid(grid), probes(reduction.as<Probes>()), statistics{Stat::Mean} {
  const auto *boxes = reduction.as<Coarsening>();
  if (boxes)
    statistics = boxes->statistics;
  else if (!probes)
    statistics = reduction.window->statistics;
  // Coordinates have no sum, and stay as they are over time.
  if (statistics.empty() || grid.isCoordinates)
    statistics = {Stat::Mean};
  sums = sumsFor(statistics);
  rule = {RowLayout(grid.field.components, sums), probes || grid.mayRepeat};
  if (probes)
    shape = {std::ssize(probes->points)};
  for (size_t d = 0; d < grid.shape.size(); ++d) {
    bool passes = grid.axes[d] == ReducedGrid::passes;
    int64_t by = passes ? 1 : boxes ? boxes->by[grid.axes[d]] : Coarsening::all;
    boxCells.push_back(by == Coarsening::all ? grid.shape[d] : by);
    if (probes && !passes)
      corners *= 2;
    if (by == Coarsening::all)
      continue;
    keptAxes.push_back(d);
    shape.push_back((grid.shape[d] + by - 1) / by);
  }
  if (shape.empty())
    shape = {1};
  rankCells = grid.mayRepeat ? Shape(boxCells.size(), 1) : boxCells;
}

Domain GridRows::boxesOf(const Domain &cells) const {
  Domain boxes{divided(grid.shape, rankCells)};
  for (const Patch &patch : cells.patches) {
    Patch &box = boxes.patches.emplace_back();
    for (size_t d = 0; d < patch.size(); ++d) {
      int64_t first = patch[d].offset / rankCells[d];
      box.push_back({first, (patch[d].end() - 1) / rankCells[d] - first + 1});
    }
  }
  return boxes;
}

int64_t GridRows::keys() const {
  return probes ? int64_t(ownedCells(wholeOf(shape))) * corners
                : int64_t(ownedCells(wholeOf(divided(grid.shape, rankCells))));
}

void GridRows::fold(RowTable &table) const {
  if (!probes && rankCells == boxCells)
    return;
  Shape boxes = divided(grid.shape, boxCells);
  for (size_t i = 0; i < table.size(); ++i) {
    int64_t rest = table.key(i), key = 0, pitch = 1;
    for (size_t d = boxes.size(); !probes && d-- > 0; pitch *= boxes[d])
      key += std::exchange(rest, rest / grid.shape[d]) % grid.shape[d] /
             boxCells[d] * pitch;
    table.setKey(i, probes ? rest / corners : key);
  }
  table.settle({rule.layout});
}

} // namespace ds
