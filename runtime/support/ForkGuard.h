// Keeps descriptors from a child that forks and does not exec. Its copy of a
// socket or a lock would make its parent seem alive, and of a buffer, keep
// that.
#pragma once

#include <functional>

namespace ds {

/// Returns what `open` does. The child must never use or close the descriptor.
int closedOnFork(const std::function<int()> &open);

} // namespace ds
