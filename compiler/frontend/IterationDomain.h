// Decides what a chain of operators runs on: a block's records, or the cells of
// one of its grids. The rest of the block is only copied.
#pragma once

#include "compiler/frontend/Binder.h"

namespace ds {

/// Sets the service's `layout`, `sources` and `coverage`. A cell's coordinates
/// and neighbours become fields like any other, which the driver supplies, so
/// nothing after this knows of grids.
Status chooseIterationDomain(const ServiceProgram &program, const Layout &block,
                             BoundService &service);

} // namespace ds
