#include "runtime/tap/TapProtocol.h"

#include <algorithm>

namespace ds {
namespace {

/// Blocks that would need more go raw.
constexpr size_t maxLayoutsPerStream = 64, maxVariantsPerStream = 256;
/// With `lag` above 1, the newest is not for the next output.
constexpr int maxSpecializedPerVariant = 4;

} // namespace

void TapProtocol::send(message::Message outgoingMessage) {
  if (isAttached)
    outgoing.push_back(std::move(outgoingMessage));
}

TapProtocol::Stream *TapProtocol::find(const std::string &stream) {
  auto found = streams.find(stream);
  return found == streams.end() ? nullptr : &found->second;
}

void TapProtocol::open(const std::string &stream,
                       std::optional<message::Progress> progress) {
  streams[stream] = {};
  if (progress)
    streams[stream] = {.isResumed = true,
                       .nextOrdinal = progress->nextOrdinal + progress->skipped,
                       .skipped = progress->skipped,
                       .lastStep = progress->lastStep,
                       .starved = true};
  send(message::Open{stream, progress});
}

const message::Opened *TapProtocol::opened(const std::string &stream) const {
  const std::optional<message::Opened> &answer = streams.at(stream).opened;
  return answer ? &*answer : nullptr;
}

Duty TapProtocol::dutyOf(const Stream &state,
                         const PlannedService &service) const {
  return service.selection.ranks.contains(rank)
             ? state.plans.at(state.nextOrdinal)
                   .dutyOf(service, state.nextOrdinal, state.step)
             : Duty::None;
}

TapProtocol::Variant *TapProtocol::wantVariant(const std::string &stream,
                                               Stream &state) {
  if (!isAttached || state.layout >= state.layouts.size())
    return nullptr;
  const Plan &plan = state.plans.at(state.nextOrdinal);
  std::vector<message::TapShare> shares;
  for (const PlannedService &service : plan.services)
    if (runsHere(state, service))
      shares.push_back({service.key, service.headOperators});
  for (auto &[id, variant] : state.variants)
    if (variant.layout == state.layout && variant.shares == shares) {
      variant.edition = plan.edition;
      return &variant;
    }
  if (shares.empty() || state.variants.size() == maxVariantsPerStream)
    return nullptr;
  uint64_t id = ++state.lastVariant;
  send(message::WantKernel{stream, id, state.layouts[state.layout], shares});
  return &(state.variants[id] = {state.layout, shares, plan.edition});
}

void TapProtocol::foresee(const std::string &stream, const Layout &layout,
                          int64_t step) {
  Stream &state = streams.at(stream);
  std::vector<Layout> &layouts = state.layouts;
  state.step = step;
  state.layout = std::ranges::find(layouts, layout) - layouts.begin();
  state.isNewLayout = state.layout == layouts.size() && !layout.empty() &&
                      layouts.size() < maxLayoutsPerStream;
  if (state.isNewLayout) {
    layouts.push_back(layout);
    // Changes are checked against it, whether or not it needs a kernel.
    send(message::WantKernel{stream, 0, layout});
  }
  wantVariant(stream, state);
}

bool TapProtocol::awaitsKernel(const std::string &stream) const {
  const Stream &state = streams.at(stream);
  return isAttached &&
         std::ranges::any_of(state.variants, [&](const auto &each) {
           const Variant &variant = each.second;
           if (variant.layout != state.layout || variant.isAnswered)
             return false;
           return state.isNewLayout ||
                  (!variant.wasClaimed &&
                   !gpuOf(state.layouts[variant.layout]).empty());
         });
}

bool TapProtocol::awaitsParams(const std::string &stream) const {
  const Stream &state = streams.at(stream);
  // The plan for a later step is made only once all ranks have offered it.
  return isAttached && !state.starved &&
         state.step <= state.plans.at(state.nextOrdinal).lastStep &&
         lacksGrant(state);
}

const ParamSet *TapProtocol::Stream::paramsFor(const PlannedService &service,
                                               uint64_t ordinal) const {
  if (!service.needsGrant(ordinal))
    return &service.params;
  auto grant = grants.find({ordinal, service.key});
  bool fits =
      grant != grants.end() && grant->second.size() >= service.headParams;
  return fits ? &grant->second : nullptr;
}

bool TapProtocol::lacksGrant(const Stream &state) const {
  return std::ranges::any_of(state.plans.at(state.nextOrdinal).services,
                             [&](const PlannedService &service) {
                               return runsHere(state, service) &&
                                      !state.paramsFor(service,
                                                       state.nextOrdinal);
                             });
}

std::optional<TapWork> TapProtocol::workWith(const Stream &state,
                                             const LinkedKernel &kernel) {
  TapWork work{.kernel = kernel.code,
               .specialized = kernel.specialized,
               .isRemade = kernel.isRemade};
  for (const ServiceKey &key : kernel.services) {
    const PlannedService *service =
        state.plans.at(state.nextOrdinal).find(key.name);
    const ParamSet *params =
        service ? state.paramsFor(*service, state.nextOrdinal) : nullptr;
    if (!params || areProvisional(*params))
      return std::nullopt;
    size_t place = work.services.size();
    const PlannedService &own = work.services.emplace_back(
        PlannedService{.key = key,
                       .inTap = true,
                       .params = *params,
                       .headOperators = service->headOperators,
                       .headParams = service->headParams});
    if (!kernel.code->accepts(place, own.paramsInTap()))
      return std::nullopt;
  }
  return work;
}

bool TapProtocol::Stream::isPlanned() const {
  const Plan &plan = plans.at(nextOrdinal);
  if (isBehind() || step > plan.lastStep)
    return false;
  auto goesByCount = [&](const PlannedService &service) {
    const Selection &selection = service.selection;
    return selection.every > 1 || (service.inTap && service.grantedFrom) ||
           (selection.pausedFrom > nextOrdinal &&
            selection.pausedFrom != Selection::never);
  };
  return !skips.isInDoubt() ||
         (&plan == &plans.newest() &&
          std::ranges::none_of(plan.services, goesByCount));
}

TapWork TapProtocol::claim(const std::string &stream) {
  if (!isAttached)
    return {};
  Stream &state = streams.at(stream);
  for (auto &[id, variant] : state.variants)
    variant.wasClaimed |= variant.layout == state.layout;
  state.skips.noteOwn(state.lastStep, state.step);
  if (!state.isPlanned()) {
    state.starved |= !state.isBehind() && lacksGrant(state);
    forgetThePast(stream, state);
    return {};
  }
  if (state.skips.isInDoubt() && !state.promisedFrom)
    state.plannedInDoubt = state.step;
  TapWork best;
  if (Variant *variant = wantVariant(stream, state))
    for (const LinkedKernel &kernel : variant->kernels)
      if (!state.promisedFrom && !best.specialized)
        if (std::optional<TapWork> work = workWith(state, kernel))
          best = std::move(*work);

  size_t takers = 0;
  best.needsGhosts = state.promisedFrom.has_value();
  for (const PlannedService &service :
       state.plans.at(state.nextOrdinal).services) {
    takers += dutyOf(state, service) != Duty::None;
    best.needsGhosts |= service.readsGhosts;
  }
  best.needsRaw = state.promisedFrom || takers > best.services.size();
  best.needsRaw |= takers > 0 && std::exchange(state.sendsRaw, false);
  state.starved = lacksGrant(state);
  forgetThePast(stream, state);
  return best;
}

void TapProtocol::forgetThePast(const std::string &stream, Stream &state) {
  uint32_t edition = state.plans.at(state.nextOrdinal++).edition;
  int64_t stride = state.lastStep < 0 ? 1 : state.step - state.lastStep;
  state.stepBeforeLast = std::exchange(state.lastStep, state.step);
  state.step += std::min(stride, INT64_MAX - state.step);
  state.isNewLayout = false;
  wantVariant(stream, state);
  std::erase_if(state.variants, [&](const auto &each) {
    bool isStale = each.second.edition < edition;
    if (isStale)
      send(message::WantKernel{stream, each.first});
    return isStale;
  });
  if (state.nextOrdinal >= steeringSlack)
    state.plans.forgetBefore(state.settledOrdinal());
  state.grants.erase(state.grants.begin(),
                     state.grants.lower_bound({state.settledOrdinal(), {}}));
}

std::optional<Plan> TapProtocol::settledPlan(const std::string &stream) const {
  const Stream &state = streams.at(stream);
  uint64_t ordinal = state.settledOrdinal();
  if (state.plans.all().empty())
    return std::nullopt;
  // Before there is such an output, it is the plan that the job began with.
  bool isEarly = state.nextOrdinal < steeringSlack;
  if (!isEarly && (ordinal >= state.promisedFrom.value_or(UINT64_MAX) ||
                   state.stepBeforeLast > state.plans.at(ordinal).lastStep))
    return std::nullopt;
  Plan plan = isEarly ? state.plans.all().front() : state.plans.at(ordinal);
  for (PlannedService &service : plan.services)
    if (const ParamSet *params =
            isEarly ? &service.params : state.paramsFor(service, ordinal)) {
      service.params = ParamSet(*params);
      service.grantedFrom.reset();
    }
  return plan;
}

void TapProtocol::offer(uint64_t id, BlockRef block,
                        message::Location location) {
  bool inMemory = std::holds_alternative<message::InMemory>(location);
  message::Offer offered{*block, std::move(location)};
  if (const Stream *state = find(block->stream)) {
    offered.skipped = state->skipped;
    offered.isInDoubt = state->skips.isInDoubt();
  }
  send(std::move(offered));
  if (inMemory) {
    std::pair key(block->stream, block->ordinal);
    held[key] = {id, std::move(block)};
  }
}

void TapProtocol::sayGoodbye(const note::TapReport &report) {
  send(message::Goodbye{report});
}

void TapProtocol::receive(message::Message incoming) {
  silence = {};
  if (isAttached)
    std::visit([this](auto &held) { this->handle(held); }, incoming);
}

void TapProtocol::handle(message::Opened &opened) {
  if (Stream *state = find(opened.stream)) {
    if (!state->isResumed) {
      state->nextOrdinal = opened.nextOrdinal;
      state->lastStep = opened.lastStep;
    }
    for (Plan &plan : std::exchange(opened.plans, {}))
      state->plans.add(std::move(plan));
    state->opened = std::move(opened);
  }
}

void TapProtocol::handle(message::Grant &grant) {
  if (Stream *state = find(grant.stream)) {
    state->grants[{grant.ordinal, grant.service}] = std::move(grant.params);
    state->starved &= grant.ordinal + 1 < state->nextOrdinal;
  }
}

void TapProtocol::handle(message::Prepare &prepare) {
  if (Stream *state = find(prepare.stream)) {
    state->promisedFrom = state->promisedFrom.value_or(state->nextOrdinal);
    state->switchWaiting = prepare.switchId;
    answerSwitch(prepare.stream, *state);
  }
}

void TapProtocol::answerSwitch(const std::string &stream, Stream &state) {
  if (state.switchWaiting && !state.plannedInDoubt)
    send(message::Vote{stream, *std::exchange(state.switchWaiting, {}),
                       state.nextOrdinal, state.lastStep});
}

void TapProtocol::handle(message::Outcome &outcome) {
  if (Stream *state = find(outcome.stream)) {
    if (!outcome.isReplay)
      state->promisedFrom = state->switchWaiting = std::nullopt;
    if (outcome.plan)
      state->plans.add(std::move(*outcome.plan));
    wantVariant(outcome.stream, *state);
  }
}

void TapProtocol::handle(message::Begun &output) {
  if (Stream *state = find(output.stream))
    state->skips.noteBegun(output.step);
}

void TapProtocol::handle(message::Counted &output) {
  Stream *state = find(output.stream);
  if (!state)
    return;
  state->skips.noteCounted(output.previousStep, output.step);
  if (output.skipped > state->skipped)
    state->nextOrdinal +=
        output.skipped - std::exchange(state->skipped, output.skipped);
  if (state->plannedInDoubt <= output.step || !state->skips.isInDoubt())
    state->plannedInDoubt.reset();
  answerSwitch(output.stream, *state);
}

void TapProtocol::handle(message::SendRaw &request) {
  if (Stream *state = find(request.stream))
    state->sendsRaw = true;
}

void TapProtocol::handle(message::Release &release) {
  if (auto block = held.extract({release.stream, release.ordinal})) {
    released.push_back(block.mapped().id);
    ++releases;
  }
}

void TapProtocol::handle(message::TooLate &refusal) {
  auto block = held.find({refusal.stream, refusal.ordinal});
  if (block == held.end() || std::exchange(block->second.isTooLate, true))
    return;
  ++blocksTooLate;
  if (block->second.logged)
    markLogged(block->second.id);
}

void TapProtocol::receiveKernel(const message::KernelReady &ready,
                                std::shared_ptr<const Kernel> kernel) {
  silence = {};
  Stream *state = find(ready.stream);
  if (!state || !state->variants.contains(ready.id))
    return;
  Variant &variant = state->variants[ready.id];
  variant.isAnswered = true;
  if (!kernel)
    return;
  std::erase_if(variant.kernels, [&](const LinkedKernel &old) {
    return !old.specialized && !ready.specialized;
  });
  variant.kernels.push_front(
      {ready.specialized, ready.isRemade, ready.services, std::move(kernel)});
  int specialized = 0;
  for (auto each = variant.kernels.begin(); each != variant.kernels.end();)
    each = each->specialized && ++specialized > maxSpecializedPerVariant
               ? variant.kernels.erase(each)
               : each + 1;
}

bool TapProtocol::tick(Instant now) {
  // A long gap between ticks means that this process was stopped, and the
  // stager perhaps with it. That is no evidence against the stager.
  silence += std::min<Clock::duration>(now - lastTick, timeout / 4);
  lastTick = now;
  return silence < timeout;
}

void TapProtocol::detach() {
  isAttached = false;
  outgoing.clear();
  std::erase_if(held, [](const auto &entry) { return entry.second.logged; });
}

void TapProtocol::markLogged(uint64_t id) {
  auto found = std::ranges::find_if(
      held, [&](const auto &entry) { return entry.second.id == id; });
  if (found == held.end())
    return;
  // A stager may still be reading the block, so it stays until released.
  found->second.logged = true;
  if (!isAttached) {
    held.erase(found);
  } else if (found->second.isTooLate) {
    --blocksTooLate;
    message::Release release{found->first.first, found->first.second};
    handle(release);
  }
}

std::vector<TapProtocol::HeldBlock> TapProtocol::tooLate() const {
  std::vector<HeldBlock> blocks =
      blocksTooLate > 0 ? unstored() : std::vector<HeldBlock>();
  std::erase_if(blocks, [](const HeldBlock &each) { return !each.isTooLate; });
  return blocks;
}

std::vector<message::Message> TapProtocol::takeOutgoing() {
  return std::exchange(outgoing, {});
}

std::vector<uint64_t> TapProtocol::takeReleased() {
  return std::exchange(released, {});
}

std::vector<TapProtocol::HeldBlock>
TapProtocol::unstored(uint64_t lastId) const {
  std::vector<HeldBlock> blocks;
  for (const auto &[key, block] : held)
    if (!block.logged && block.id <= lastId)
      blocks.push_back(block);
  // If it is killed while it logs them, no checkpoint is ahead of the rest.
  std::ranges::sort(blocks, {}, &HeldBlock::id);
  return blocks;
}

} // namespace ds
