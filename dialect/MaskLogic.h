// Jumps become flags, and branches then become selects of those flags. This
// turns such selects into the few ands and ors that they stand for.
#pragma once

#include "dialect/Dialect.h"

namespace ds::ir {

void simplifyMasks(Block &block);

} // namespace ds::ir
