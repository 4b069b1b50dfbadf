// Changes to a running job.
#pragma once

#include "runtime/net/Messages.h"
#include "runtime/support/Files.h"

namespace ds {

/// Sends a Push, a Reconfiguration, a Reschedule or a Signal, and returns once
/// all ranks have agreed on the output from which it holds. If the stager
/// refuses it, the job is as it was.
Expected<message::Verdict> steer(const Path &output,
                                 const message::Message &request);

} // namespace ds
