// One stager's part in writing a step: the blocks of its own ranks.
#pragma once

#include "runtime/store/write/Draft.h"
#include "runtime/store/write/Outline.h"

namespace ds {

/// With `byRank`, no two ranks are joined, so that an error can name the right
/// ones; such outlines are only for that.
Expected<std::vector<Outline>> outlineShare(const OutputFolder &output,
                                            const ServiceStep &own,
                                            uint32_t stager, bool byRank);

/// Returns the size of the stager's own file, if it has one.
Expected<uint64_t> writeShare(const Draft &draft, const ServiceStep &own,
                              const WritePlan &place);

} // namespace ds
