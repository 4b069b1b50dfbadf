#include "runtime/job/Steering.h"

#include "runtime/net/Contact.h"

namespace ds {

Expected<message::PushReply> pushService(const Path &output,
                                         const ServiceConfig &service) {
  // The stager sends heartbeats while it compiles and waits for the ranks.
  constexpr Milliseconds longestSilence(10'000);
  Expected<std::vector<OperatorSource>> operators =
      loadOperators(service.operators, {});
  if (!operators)
    return operators.error();
  Expected<StagerConnection> stager = connectToStager({output}, longestSilence);
  if (!stager)
    return stager.error();
  stager->channel.send(message::encodeMessage(
      message::Push{{service.name, std::move(*operators), service.bindings,
                     service.keep, "", service.slice},
                    service.input,
                    service.params}));
  for (;;) {
    Expected<Bytes> frame =
        stager->channel.awaitFrame(Clock::now() + longestSilence);
    Expected<message::Message> answer =
        frame ? message::decodeMessage(*frame) : frame.error();
    if (!answer)
      return Error{"the stager did not confirm the push: " +
                   answer.error().message};
    if (const auto *reply = std::get_if<message::PushReply>(&*answer)) {
      if (!reply->failure.empty())
        return Error{reply->failure, /*located=*/true};
      return *reply;
    }
  }
}

} // namespace ds
