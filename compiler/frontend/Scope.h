// Operators, `bind` and `keep` name fields without their group. This finds the
// group, and gives each its full name.
#pragma once

#include "compiler/frontend/Binder.h"

namespace ds {

/// Sets the service's `group` and `keep`, and its operators' `group`,
/// `inputFields` and `inputNames`. A name that is not found is left for the
/// binder to report.
Status resolveNames(const ServiceProgram &program, const Layout &block,
                    BoundService &service);

} // namespace ds
