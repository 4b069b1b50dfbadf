// Conditions on steps, such as `max(T) > 1500 and step >= 100`, that the index
// can answer. docs/commands.md gives the grammar.
#pragma once

#include "runtime/format/StepEntry.h"

namespace ds {

/// The steps for which the condition holds. A step that lacks something that
/// the condition needs does not match; a name that no step has is an error.
Expected<std::vector<const StepEntry *>>
selectSteps(const std::string &condition, const std::vector<StepEntry> &steps);

} // namespace ds
