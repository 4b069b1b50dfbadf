// What each step has cost, and what is still to be done.
#pragma once

#include "runtime/stager/protocol/LiveStream.h"
#include "runtime/stager/protocol/StreamState.h"

namespace ds {

/// Of the step, or of those of its services that have not been measured yet.
void measure(const StreamState &stream, uint64_t ordinal, HeldStep &step,
             const ProtocolContext &context);

Backlog measureBacklog(const Streams &streams, uint64_t usedBytes);

} // namespace ds
