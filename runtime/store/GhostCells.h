// A grid's ghost cells, as a step file keeps them: in two arrays under
// /ds/ghosts/FIELD, which are written and read as any field is.
#pragma once

#include "runtime/store/write/Assembly.h"

namespace ds {

/// Has an element for each patch: the widths below it, then those above.
std::string ghostWidthsName(const std::string &grid);
/// Has each patch's ghostBoxes(), one after another.
std::string ghostCellsName(const std::string &grid);

/// The ghosts of a patch, as boxes in the grid's coordinates.
std::vector<Patch> ghostBoxes(const Patch &patch);

/// Those two arrays, for each grid of the parts that have their columns, but
/// for those whose cells may repeat.
Expected<std::vector<AssembledField>>
assembleGhosts(std::span<const RankPart> parts, const RepeatTest &mayRepeat);

} // namespace ds
