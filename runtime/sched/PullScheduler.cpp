#include "runtime/sched/PullScheduler.h"

#include "runtime/format/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// Pulls as soon as it can.
class Drain final : public PullPolicy {
public:
  bool allows(const PullRequest &, const PullState &) const override {
    return true;
  }
};

/// A block larger than all the memory is pulled alone.
bool fits(const PullRequest &request, const PullState &state) {
  return state.usedBytes == 0 ||
         state.usedBytes + request.sizeBytes <= state.memoryBytes;
}

} // namespace

Expected<PullScheduler>
PullScheduler::create(const std::vector<std::string> &names) {
  std::vector<std::unique_ptr<PullPolicy>> stack;
  for (const std::string &name : names) {
    if (name != "drain")
      return Error{"there is no scheduler " + quote(name)};
    stack.push_back(std::make_unique<Drain>());
  }
  return PullScheduler(std::move(stack));
}

PullDecision PullScheduler::decide(std::span<const PullRequest> requests,
                                   PullState state) const {
  PullDecision decision;
  for (bool waiting : {true, false})
    for (size_t i = 0; i < requests.size(); ++i) {
      const PullRequest &request = requests[i];
      auto agrees = [&](const auto &policy) {
        return policy->allows(request, state);
      };
      if (request.waiting != waiting ||
          !(waiting || std::ranges::all_of(stack, agrees)))
        continue;
      // Smaller requests may not pass this one, or they could starve it.
      decision.needsMemory = !fits(request, state);
      if (decision.needsMemory)
        return decision;
      decision.pulls.push_back(i);
      state.usedBytes += request.sizeBytes;
      ++state.inFlight;
    }
  return decision;
}

} // namespace ds
