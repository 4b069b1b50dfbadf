// Reads a reduction outside ds.toml.
#pragma once

#include "runtime/model/Reduction.h"

namespace ds {

/// A service's keys that ask for one.
inline const std::vector<std::string> reductionKeys = {
    "binning", "deposit", "coarsen", "probe", "window", "track"};

/// From lines such as `coarsen = [2, 2]`.
Expected<Reduction> parseReduction(const std::string &text);

} // namespace ds
