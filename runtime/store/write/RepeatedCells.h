// Ranks may put the same cells of a grid that is broadcast. Within a run of
// ranks assemble() passes over those; this does so between runs.
#pragma once

#include "runtime/store/write/Outline.h"

namespace ds {

/// Leaves in each outline only the cells that no lower rank has. They are in
/// rank order. Fails if two copies differ.
Status dropRepeatedCells(std::span<Outline> outlines);

} // namespace ds
