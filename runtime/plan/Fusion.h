#pragma once

#include "runtime/exec/CompileWorker.h"

namespace ds {

/// One service that stores what `second` would make of the files of `first`,
/// and has its name. Absent if no chain can.
std::optional<Service> fuseServices(const Service &first, const Service &second,
                                    CompileWorker &compiler);

} // namespace ds
