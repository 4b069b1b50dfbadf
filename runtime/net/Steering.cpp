#include "runtime/net/Steering.h"

#include "runtime/net/Contact.h"

namespace ds {

Expected<message::Verdict> steer(const Path &output,
                                 const message::Message &request) {
  constexpr Milliseconds longestSilence(10'000);
  Expected<StagerConnection> stager = connectToStager({output}, longestSilence);
  if (!stager)
    return stager.error();
  auto verdict =
      askStager<message::Verdict>(stager->channel, request, longestSilence);
  if (!verdict)
    return Error{"it is not known whether the change holds, since the stager "
                 "was lost before it answered (" +
                 verdict.error().message +
                 "). Once the job has a stager again, `ds status " +
                 output.native() + "` shows it"};
  return verdict;
}

} // namespace ds
