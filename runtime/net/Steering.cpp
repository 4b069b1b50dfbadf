#include "runtime/net/Steering.h"

#include "runtime/net/Contact.h"

namespace ds {

Expected<message::Verdict> steer(const Path &output,
                                 const message::Message &request) {
  // The stager sends heartbeats while it compiles and waits for the ranks.
  constexpr Milliseconds longestSilence(10'000);
  Expected<StagerConnection> stager = connectToStager({output}, longestSilence);
  if (!stager)
    return stager.error();
  stager->channel.send(message::encodeMessage(request));
  for (;;) {
    Expected<Bytes> frame =
        stager->channel.awaitFrame(Clock::now() + longestSilence);
    Expected<message::Message> answer =
        frame ? message::decodeMessage(*frame) : frame.error();
    if (!answer)
      return Error{"it is not known whether the change holds, since the stager "
                   "was lost before it answered (" +
                   answer.error().message +
                   "). Once the job has a stager "
                   "again, `ds status " +
                   output.native() + "` shows it"};
    if (auto *verdict = std::get_if<message::Verdict>(&*answer))
      return std::move(*verdict);
  }
}

} // namespace ds
