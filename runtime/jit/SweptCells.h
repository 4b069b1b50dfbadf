// The cells that a service's operators run on, and how each grid that they read
// lies against those: it may be staggered, lack axes, or have one for a
// vector's components.
#pragma once

#include "abi/Image.h"
#include "runtime/model/Axes.h"
#include "runtime/model/BlockInput.h"

#include <deque>

namespace ds {

/// Of a grid whose `components` are more than 1.
Expected<size_t> findComponentAxis(GridRef grid, const Projection &projection,
                                   const BlockInput &block);

class SweptCells {
public:
  /// For a projection that has a grid. Both must outlive the result.
  static Expected<SweptCells> find(const Projection &projection,
                                   const BlockInput &block);

  /// Gives the source's value at each of the cells: whole from one reader, or
  /// else a component from each. They last as long as this does.
  Expected<std::vector<CellReader>> read(const Source &source);

  /// Before the slice.
  const Domain &set() const {
    return derived ? *derived : block->setOf(projection->grid->field);
  }

  Cut cut;

private:
  /// For each of a grid's axes, the axis of the cells that it runs along.
  using AxisMap = std::vector<std::optional<size_t>>;

  /// A grid, and where its axes go.
  struct Aligned {
    GridRef grid;
    std::optional<size_t> componentAxis;
    AxisMap map;
  };

  /// Some of a grid's memory, described as a field on these cells.
  struct Window {
    Field field;
    Domain set;
    FieldInput input;
    View view;
  };

  SweptCells(const Projection &projection, const BlockInput &block)
      : projection(&projection), block(&block) {}

  Status derive();
  Status mapAxes(Aligned &aligned) const;
  std::optional<AxisMap> mapByName(const Aligned &aligned) const;
  /// `components` are the first and the count of those to read.
  Expected<Window> openWindow(const Aligned &aligned, const Shape &shift,
                              Axis components) const;
  Error misfit(const Aligned &aligned, const std::string &why) const;
  AxisNames axesOf(GridRef grid) const;

  const Projection *projection;
  const BlockInput *block;
  std::optional<Domain> derived; ///< Absent if no grid needs aligning.
  std::vector<Aligned> grids;
  /// What the grids that have all the cells' axes call them.
  std::vector<AxisNames> namings;
  std::deque<Window> windows;
};

} // namespace ds
