// The features that a condition names. They can be large, so the index lacks
// them, and they are read when they are asked for.
#pragma once

#include "runtime/store/catalog/Catalog.h"

namespace ds {

/// Gives the steps those statistics as attributes, such as "speeds.mean".
void addQueriedFeatures(Catalog &catalog, const OutputFolder &output,
                        const std::string &condition);

} // namespace ds
