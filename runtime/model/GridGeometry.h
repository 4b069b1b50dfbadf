// Where a grid's cells lie, if that follows from what is said of other grids.
#pragma once

#include "runtime/model/Attributes.h"

namespace ds {

/// A grid that has all the axes of the cells that operators run on.
struct ModelGrid {
  enum class Components : uint8_t { None, First, Last };

  std::string name;
  uint32_t staggered = 0; ///< As in Space.
  Components components = Components::None;
  DS_WIRE(name, staggered, components)

  bool operator==(const ModelGrid &) const = default;
};

/// Whether an attribute of that name says where a grid's cells are, whatever is
/// in them.
bool isGeometry(std::string_view leaf);

/// That of cells with `dims` axes, by the attributes' last names. Each axis is
/// as the first of `models` that is not staggered along it.
std::vector<Attribute> geometryOfCells(const Attributes &attributes,
                                       std::span<const ModelGrid> models,
                                       size_t dims);

/// Gives each grid with named axes its own `origin` and `spacing`, if it takes
/// those from the axes of the same names in another grid.
Attributes withSharedAxes(const Attributes &attributes);

} // namespace ds
