// The built-in pull policies; docs/scheduling.md says what each is for.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/sched/PullPolicy.h"

#include <memory>

namespace ds {

/// Null for `drain` and `gentle`, which refuse nothing, and for a file.
std::unique_ptr<PullPolicy> makePolicy(const PolicyConfig &config);

/// Holds a stream back while one of higher priority is being pulled.
std::unique_ptr<PullPolicy> makePriorityPolicy();

} // namespace ds
