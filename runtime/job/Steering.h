// Changes to a running job.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/net/Messages.h"

namespace ds {

/// Adds or replaces a service, and returns once all ranks have agreed on the
/// output from which it holds. If it fails, the job is as it was.
Expected<message::PushReply> pushService(const Path &output,
                                         const ServiceConfig &service);

} // namespace ds
