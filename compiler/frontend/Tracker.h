// `track` in a kernel. The driver looks each record's id up, and supplies its
// Standing and its first values as fields. Every operator passes a tracked
// record on, and one more, at the end, drops what a step may not select.
#pragma once

#include "compiler/frontend/Binder.h"

namespace ds {

inline constexpr const char *standingName = "/(standing)";

/// Checks the operators, and adds the last.
Status appendTracker(BoundService &service);
/// Adds what the driver supplies to a service whose layout has been chosen.
Status addTrackedFields(const Layout &block, BoundService &service);

} // namespace ds
