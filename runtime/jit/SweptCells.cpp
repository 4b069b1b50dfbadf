#include "runtime/jit/SweptCells.h"

#include "runtime/jit/GridSlicer.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

template <class List>
List without(List list, std::optional<size_t> place) {
  if (place && *place < list.size())
    list.erase(list.begin() + ptrdiff_t(*place));
  return list;
}

/// Whether they are those of one grid, or of two that are staggered.
bool areNear(const Shape &a, const Shape &b) {
  return std::ranges::equal(
      a, b, [](int64_t x, int64_t y) { return std::abs(x - y) <= 1; });
}

Patch memoryOf(const Patch &patch) {
  Patch memory;
  for (const Axis &axis : patch)
    memory.push_back({axis.offset - axis.ghostLo, axis.inMemory()});
  return memory;
}

/// The patch that has all of `box` in memory and owns the most of it. It is
/// usually in the same place as the one that is being read.
std::optional<size_t> findHolder(const Domain &set, const Patch &box,
                                 size_t likeliest) {
  auto holds = [&](size_t i) {
    return intersect(memoryOf(set.patches[i]), box) == box;
  };
  if (likeliest < set.patches.size() && holds(likeliest))
    return likeliest;
  std::optional<size_t> best;
  uint64_t mostOwned = 0;
  for (size_t i = 0; i < set.patches.size(); ++i)
    if (std::optional<Patch> owned = intersect(set.patches[i], box);
        holds(i) && (!best || (owned && ownedCells(*owned) > mostOwned))) {
      best = i;
      mostOwned = owned ? ownedCells(*owned) : 0;
    }
  return best;
}

/// Gives each of a window's patches the pages that it lies in. Only the one
/// that is being read is held.
class WindowPager final : public Pager {
public:
  explicit WindowPager(const FieldInput &whole) : whole(whole) {}

  ByteSpan at(size_t patch, uint64_t element) override {
    if (const size_t *own = std::get_if<size_t>(&places[patch]))
      return whole.pager->at(*own, element);
    if (std::exchange(current, patch) != patch || !fetched)
      fetched = whole.fetch(std::get<Patch>(places[patch]));
    return fetched->at(0, element);
  }

  Residence residenceOf(size_t patch) const override {
    const size_t *own = std::get_if<size_t>(&places[patch]);
    return own ? whole.pager->residenceOf(*own) : Residence();
  }

  /// One of the rank's patches, or a box to fetch.
  std::vector<std::variant<size_t, Patch>> places;

private:
  const FieldInput &whole;
  size_t current = 0;
  std::shared_ptr<Pager> fetched;
};

/// Each way to pick axes of `cells`, in order, that have just `extents`.
std::vector<unsigned> matchExtents(const Shape &extents, const Shape &cells) {
  std::vector<unsigned> choices;
  for (unsigned chosen = 0; chosen < 1U << cells.size(); ++chosen) {
    Shape picked;
    for (size_t d = 0; d < cells.size(); ++d)
      if (chosen >> d & 1)
        picked.push_back(cells[d]);
    if (picked == extents)
      choices.push_back(chosen);
  }
  return choices;
}

} // namespace

Expected<size_t> findComponentAxis(GridRef grid, const Projection &projection,
                                   const BlockInput &block) {
  const std::string &name = block.fields[grid.field].name;
  const Shape &shape = block.setOf(grid.field).shape;
  AxisNames axes = axisNames(block.attributes, name, shape.size());
  std::vector<size_t> places;
  for (size_t d : {size_t{0}, shape.size() - 1})
    if (shape[d] == grid.components &&
        (std::ranges::count(axes, componentAxis) == 0 ||
         axes[d] == componentAxis))
      places.push_back(d);
  if (places.size() > 1 && projection.grid->components == 1)
    std::erase_if(places, [&](size_t d) {
      return without(shape, d) != block.setOf(projection.grid->field).shape;
    });
  if (places.size() == 1)
    return places[0];
  return Error{"it is unclear which axis of " + quote(name) + ", of shape " +
               describe(shape) + ", has its " +
               plural(grid.components, "component") + "; call that axis " +
               quote(componentAxis) + " in the attribute " +
               quote(name + "/dimensions")};
}

Expected<SweptCells> SweptCells::find(const Projection &projection,
                                      const BlockInput &block) {
  SweptCells cells(projection, block);
  if (Status derived = projection.aligned.empty() ? Status() : cells.derive();
      !derived)
    return derived.error();
  if (projection.slice.ranges.empty())
    return cells;
  Expected<Cut> cut =
      GridSlicer(projection, block)
          .cutOf(cells.set().shape, cells.namings.empty()
                                        ? cells.axesOf(*projection.grid)
                                        : cells.namings[0]);
  if (!cut)
    return cut.error();
  cells.cut = std::move(*cut);
  return cells;
}

AxisNames SweptCells::axesOf(GridRef grid) const {
  return axisNames(block->attributes, block->fields[grid.field].name,
                   block->setOf(grid.field).shape.size());
}

Status SweptCells::derive() {
  Domain &set = derived.emplace(block->setOf(projection->grid->field));
  std::optional<size_t> dropped;
  for (GridRef grid : projection->aligned) {
    if (Status sound =
            checkGeometry(block->attributes, block->fields[grid.field].name,
                          block->setOf(grid.field).shape);
        !sound)
      return sound;
    Aligned &aligned = grids.emplace_back(Aligned{grid});
    if (grid.components == 1)
      continue;
    Expected<size_t> axis = findComponentAxis(grid, *projection, *block);
    if (!axis)
      return axis.error();
    aligned.componentAxis = *axis;
    dropped = grid == *projection->grid ? *axis : dropped;
  }
  if (dropped) {
    Cut first;
    for (int64_t extent : set.shape)
      first.push_back({.count = extent});
    first[*dropped] = {.count = 1, .dropped = true};
    Cut earlier = set.cut;
    set = set.after(first);
    // The components were never an axis of space, so no slice took one.
    size_t place = 0;
    for (size_t kept = 0; place < earlier.size() &&
                          (earlier[place].dropped || kept++ < *dropped);)
      ++place;
    set.cut = without(std::move(earlier), place);
  }
  namings = {without(axesOf(*projection->grid), dropped)};
  for (const Aligned &aligned : grids) {
    Shape shape =
        without(block->setOf(aligned.grid.field).shape, aligned.componentAxis);
    AxisNames axes = without(axesOf(aligned.grid), aligned.componentAxis);
    if (!areNear(shape, set.shape) ||
        areOtherAxes(block->attributes, namings[0], axes))
      continue;
    namings.push_back(std::move(axes));
    for (size_t d = 0; projection->isDerived && d < shape.size(); ++d)
      set.shape[d] = std::min(set.shape[d], shape[d]);
  }
  std::erase(namings, AxisNames());
  if (projection->isDerived) {
    set.ghosts = Ghosts::AsPut;
    for (const Patch &patch : std::exchange(set.patches, {}))
      if (std::optional<Patch> inside = intersect(patch, wholeOf(set.shape)))
        set.patches.push_back(std::move(*inside));
  }
  for (Aligned &aligned : grids)
    if (Status mapped = set.patches.empty() ? Status() : mapAxes(aligned);
        !mapped)
      return mapped;
  return {};
}

Error SweptCells::misfit(const Aligned &aligned, const std::string &why) const {
  auto spell = [&](GridRef grid) {
    AxisNames axes = axesOf(grid);
    return quote(block->fields[grid.field].name) + ", of shape " +
           describe(block->setOf(grid.field).shape) +
           (axes.empty() ? "" : " along " + quote(join(axes, " ")));
  };
  return {spell(aligned.grid) + ", cannot be read together with " +
          spell(*projection->grid) + ": " + why};
}

/// An axis of one cell need not be among those of the cells.
std::optional<SweptCells::AxisMap>
SweptCells::mapByName(const Aligned &aligned) const {
  AxisNames axes = axesOf(aligned.grid);
  AxisMap map(axes.size());
  for (size_t g = 0; g < axes.size(); ++g) {
    for (const AxisNames &naming : namings)
      if (auto found = std::ranges::find(naming, axes[g]);
          found != naming.end() && !map[g])
        map[g] = found - naming.begin();
    if (map[g] ? std::ranges::count(map, map[g]) > 1
               : g != aligned.componentAxis &&
                     block->setOf(aligned.grid.field).shape[g] != 1)
      return std::nullopt;
  }
  return axes.empty() || namings.empty() ? std::nullopt : std::optional(map);
}

Status SweptCells::mapAxes(Aligned &aligned) const {
  const Domain &set = *derived;
  const Shape &shape = block->setOf(aligned.grid.field).shape;
  Shape extents = without(shape, aligned.componentAxis);
  if (std::optional<AxisMap> named = mapByName(aligned)) {
    aligned.map = std::move(*named);
  } else {
    bool hasFewer = extents.size() < set.shape.size();
    if (AxisNames axes = without(axesOf(aligned.grid), aligned.componentAxis);
        !namings.empty() && !axes.empty() &&
        (hasFewer || areOtherAxes(block->attributes, namings[0], axes)))
      return misfit(aligned, "it has an axis that the other lacks");
    std::vector<unsigned> choices =
        hasFewer ? matchExtents(extents, set.shape) : std::vector{~0U};
    if (choices.size() != 1)
      return misfit(aligned,
                    choices.empty()
                        ? "their global shapes differ"
                        : "it is unclear which axes they share; name those of "
                          "each in its attribute 'dimensions'");
    aligned.map.resize(shape.size());
    for (size_t g = 0, d = 0; g < shape.size(); ++g) {
      while (g != aligned.componentAxis && !(choices[0] >> d & 1))
        ++d;
      if (g != aligned.componentAxis)
        aligned.map[g] = d++;
    }
  }
  for (size_t g = 0; g < shape.size(); ++g)
    if (std::optional<size_t> d = aligned.map[g];
        d && shape[g] != set.shape[*d] && shape[g] != set.shape[*d] + 1)
      return misfit(aligned, "their global shapes differ, and not as those of "
                             "a staggered and a centred grid do");
  return {};
}

Expected<SweptCells::Window> SweptCells::openWindow(const Aligned &aligned,
                                                    const Shape &shift,
                                                    Axis components) const {
  const Domain &set = *derived, &given = block->setOf(aligned.grid.field);
  const FieldInput &input = block->inputs[aligned.grid.field];
  Window window{block->fields[aligned.grid.field],
                {set.shape},
                {input.strideBytes},
                {cut, Shape(set.shape.size())}};
  window.field.components *= components.count;
  auto offset = shift.begin();
  for (size_t g = 0; !shift.empty() && g < aligned.map.size(); ++g)
    if (int64_t by = g == aligned.componentAxis ? 0 : *offset++; aligned.map[g])
      window.view.shift[*aligned.map[g]] = by;
  auto pager = input.pager ? std::make_shared<WindowPager>(input) : nullptr;
  window.input.pager = pager;

  for (const Patch &cells : set.patches) {
    Patch box(given.shape.size(), Axis{0, 1});
    bool passesEdge = false;
    for (size_t g = 0; g < box.size(); ++g)
      if (g == aligned.componentAxis) {
        box[g] = components;
      } else if (std::optional<size_t> d = aligned.map[g]) {
        int64_t first = cells[*d].offset + window.view.shift[*d],
                last = first + cells[*d].count - 1, most = given.shape[g] - 1;
        passesEdge |= first < 0 || last > most;
        first = std::clamp<int64_t>(first, 0, most);
        box[g] = {first, std::clamp<int64_t>(last, 0, most) - first + 1};
      }
    std::optional<size_t> holder =
        findHolder(given, box, window.set.patches.size());
    bool fetches = input.fetch && !(holder && given.ghosts == Ghosts::AsPut &&
                                    given.hasGhosts());
    if (passesEdge && (given.ghosts == Ghosts::Dropped ||
                       (fetches && given.wasPutWithGhosts())))
      return misfit(aligned, "it needs the ghost cells that the application "
                             "put, and they were not kept");
    if (!holder && !fetches)
      return misfit(aligned, "their patches differ. The patch " +
                                 describe(cells) + " needs its cells " +
                                 describe(box) +
                                 ", which no patch of this rank has, even with "
                                 "its ghosts");
    Patch memory = fetches ? box : memoryOf(given.patches[*holder]);
    if (fetches)
      pager->places.emplace_back(box);
    else if (pager)
      pager->places.emplace_back(*holder);
    else
      window.input.patches.push_back(input.patches[*holder]);

    Patch &seen = window.set.patches.emplace_back(*intersect(cells, cells));
    Strides &strides = window.view.strides.emplace_back();
    int64_t pitch = 1;
    for (size_t g = box.size(); g-- > 0; pitch *= memory[g].count)
      if (std::optional<size_t> d = aligned.map[g]) {
        seen[*d].ghostLo = seen[*d].offset - memory[g].offset;
        seen[*d].ghostHi = memory[g].end() - seen[*d].end();
        strides.pitches[*d] = pitch;
      } else {
        strides.first += (box[g].offset - memory[g].offset) * pitch;
      }
  }
  return window;
}

Expected<std::vector<CellReader>> SweptCells::read(const Source &source) {
  if (source.alignedComponents == 0) {
    View view{cut, source.shift};
    if (Status reached = checkReach(block->setOf(source.field), view); !reached)
      return Error{"the neighbour at " + describe(source.shift) + " " +
                   reached.error().message};
    return std::vector{block->read(source.field, view)};
  }
  const Aligned &aligned = *std::ranges::find(
      grids, source.field, [](const Aligned &each) { return each.grid.field; });
  std::vector<CellReader> readers;
  auto add = [&](Axis components) -> Status {
    Expected<Window> opened = openWindow(aligned, source.shift, components);
    if (!opened)
      return opened.error();
    const Window &window = windows.emplace_back(std::move(*opened));
    readers.emplace_back(window.field, window.set, window.input, window.view);
    return {};
  };
  // Components that lie side by side are read in place.
  int64_t count = aligned.grid.components;
  if (aligned.componentAxis == block->setOf(source.field).shape.size() - 1 &&
      !block->inputs[source.field].pager && add({0, count}))
    return readers;
  for (int64_t component = 0; component < count; ++component)
    if (Status added = add({component, 1}); !added)
      return added.error();
  return readers;
}

} // namespace ds
