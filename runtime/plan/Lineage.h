// Which earlier launches a run goes on from, and what of theirs gives way.
#pragma once

#include "runtime/journal/Inheritance.h"

namespace ds {

/// A launch can read its checkpoint just before a newer one is recovered, and
/// die before it stores one of its own. If the first output of `run` shows that
/// it goes on from that newer one, such dead ends are abandoned. Call it for
/// each stream, in the order of their first outputs. Only the first that the
/// last launch also wrote counts: a sparse stream's first output says little.
void chooseAncestors(const OutputFolder &output, const std::string &run,
                     const std::string &stream, int64_t firstStep);

/// What `run` inherits on a stream, once its ancestors are chosen.
Inheritance inheritanceOf(const OutputFolder &output, const std::string &run,
                          const note::RunBegan &began,
                          const std::string &stream, Replay::Output first);

/// A service that a restart did not run, as for want of an event, must not keep
/// what an earlier launch wrote for the same steps; nor may its stages.
Status supersedeIdleServices(const OutputFolder &output,
                             const std::string &run);

} // namespace ds
