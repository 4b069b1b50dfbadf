// A worker process: it does one stage's steps, as its manager orders.
#pragma once

#include "runtime/support/Result.h"

#include <cstdint>

namespace ds {

/// `processes` is how many the launcher was asked for.
Status work(uint32_t processes);

} // namespace ds
