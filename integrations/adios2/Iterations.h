// Reads the openPMD standard's names: `/data/10/particles/ions/position/x` is
// the field `ions/position/x` of step 10.
#pragma once

#include "Contents.h"

#include <optional>

namespace ds::adios {

bool isOpenPmd(const Contents &step);

/// The iteration that a variable's or an attribute's name has in it, if any.
std::optional<int64_t> iterationIn(std::string_view name);

/// The iterations that end with an ADIOS2 step, in the names of step files.
/// `next` is the number for one that has none.
std::map<int64_t, Contents> splitIntoIterations(Contents step, int64_t next,
                                                bool isFirstRank);

} // namespace ds::adios
