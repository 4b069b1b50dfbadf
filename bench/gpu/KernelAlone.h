// The kernel of the box, with its output left on the GPU, as CUB leaves its
// own.
#pragma once

#include <cstdint>
#include <functional>

namespace ds::bench {

/// Each call of the result runs it on the records, which are on the GPU, and
/// says how many it has kept.
std::function<int64_t()> prepareKernelAlone(const void *records,
                                            uint64_t count);

} // namespace ds::bench
