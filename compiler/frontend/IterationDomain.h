// Decides what a chain of operators runs on: a set of records, or the cells of
// a grid. The rest of the block is only copied.
#pragma once

#include "compiler/frontend/Binder.h"

namespace ds {

/// Sets the service's `layout`, `sources` and `projection`. A cell's
/// coordinates, its neighbours and the grids of other shapes become fields like
/// any other, which the driver supplies, so nothing after this knows of grids.
Status chooseIterationDomain(const ServiceProgram &program, const Layout &block,
                             BoundService &service);

} // namespace ds
