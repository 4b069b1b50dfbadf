// `ds apply -c` for a service that ends in a collective operator, a plugin or a
// program. It is given a run of its own, in a scratch folder, whose one stage
// is then finished as recovery would finish it.
#pragma once

#include "runtime/config/Stages.h"
#include "runtime/offline/Apply.h"

namespace ds {

/// `request.service` makes the stage's input. Returns how many steps the stage
/// has stored, which are kept even if it fails on others.
Expected<uint64_t> applyInWorkers(Config config, StageConfig stage,
                                  const ApplyRequest &request);

} // namespace ds
