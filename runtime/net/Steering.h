// How a command asks a stager something, or changes its job.
#pragma once

#include "runtime/net/Channel.h"
#include "runtime/net/Messages.h"
#include "runtime/support/Files.h"

namespace ds {

/// While it works on the answer, a stager sends a heartbeat every second.
template <class Answer>
Expected<Answer> awaitAnswer(Channel &channel, Milliseconds longestSilence) {
  for (;;) {
    Expected<Bytes> frame = channel.awaitFrame(Clock::now() + longestSilence);
    Expected<message::Message> heard =
        frame ? message::decodeMessage(*frame) : frame.error();
    if (!heard)
      return heard.error();
    if (auto *answer = std::get_if<Answer>(&*heard))
      return std::move(*answer);
  }
}

template <class Answer>
Expected<Answer> askStager(Channel &channel, const message::Message &request,
                           Milliseconds longestSilence) {
  channel.send(message::encodeMessage(request));
  return awaitAnswer<Answer>(channel, longestSilence);
}

/// Sends a Push, a Reconfiguration, a Reschedule or a Signal, and returns once
/// all ranks have agreed on the output from which it holds. If the stager
/// refuses it, the job is as it was.
Expected<message::Verdict> steer(const Path &output,
                                 const message::Message &request);

} // namespace ds
