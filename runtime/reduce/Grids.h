// What a rank and the writer must agree on for a reduction of whole grids:
// which grids it takes, how their rows are numbered, and what those hold.
#pragma once

#include "runtime/model/Axes.h"
#include "runtime/model/Partial.h"
#include "runtime/model/StepSchema.h"
#include "runtime/reduce/RowTable.h"

namespace ds {

/// Cell `i` is at `origin + i * spacing`.
struct AxisPlace {
  double origin = 0, spacing = 1;
};

/// Of the axes that the grid has after its cut. None if they have no names.
AxisNames axisNamesOf(const ReducedGrid &grid, const Attributes &attributes);
/// Fails if the attributes are not for such a grid.
Expected<std::vector<AxisPlace>> placesOf(const ReducedGrid &grid,
                                          const Attributes &attributes);

/// A field that a reduction takes, and the rank's cells of it.
struct TakenGrid {
  size_t field = 0;
  Domain set;
  ReducedGrid grid;
};

/// Those of `fields`, which the service would store if it had no reduction.
/// `attributes` are theirs. From `firstCopy` on, they are as they were put.
Expected<std::vector<TakenGrid>>
chooseGrids(const Reduction &reduction, const StepSchema &fields,
            size_t firstCopy, const Attributes &attributes,
            const std::optional<ReducedGrid> &weight);

/// A rank's rows are those of boxes of cells, or of the corners around each
/// probe. Once all ranks' are merged, fold() numbers them as the result has
/// them.
class GridRows {
public:
  /// Both must outlive it.
  GridRows(const Reduction &reduction, const ReducedGrid &grid);

  /// Whether that can be constructed, for a grid that was decoded.
  static bool suits(const Reduction &reduction, const ReducedGrid &grid);

  /// The rank's boxes: a patch for each of `cells`, which may overlap.
  Domain boxesOf(const Domain &cells) const;
  /// All keys are below this.
  int64_t keys() const;
  void fold(RowTable &table) const;

  const ReducedGrid &grid;
  const Probes *probes;
  std::vector<Stat> statistics;
  Sums sums;
  RowRule rule;
  Shape boxCells;  ///< Along each axis, in the result,
  Shape rankCells; ///< and in a rank's rows.
  Shape shape;     ///< Of the result.
  /// The grid's axes that the result has, which for probes follow their own.
  std::vector<size_t> keptAxes;
  int64_t corners = 1;
};

} // namespace ds
