// Which earlier launches a run goes on from, and what of theirs gives way.
#pragma once

#include "runtime/journal/Inheritance.h"

namespace ds {

/// What `run` inherits on a stream, now that its first output is known. Earlier
/// restarts that it does not go on from are abandoned first.
Inheritance inheritanceOf(const OutputFolder &output, const std::string &run,
                          const note::RunBegan &began,
                          const std::string &stream, Replay::Output first);

/// A service that a restart did not run, as for want of an event, must not keep
/// what an earlier launch wrote for the same steps; nor may its stages.
Status supersedeIdleServices(const OutputFolder &output,
                             const std::string &run);

} // namespace ds
