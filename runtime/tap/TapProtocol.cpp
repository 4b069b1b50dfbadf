#include "runtime/tap/TapProtocol.h"

#include <algorithm>

namespace ds {
namespace {

/// Blocks in further layouts go raw.
constexpr size_t maxLayoutsPerStream = 64;
/// With `lag` above 1, the newest is not for the next output.
constexpr int maxSpecializedPerLayout = 4;

} // namespace

void TapProtocol::send(message::Message outgoingMessage) {
  if (isAttached)
    outgoing.push_back(std::move(outgoingMessage));
}

TapProtocol::Stream *TapProtocol::find(const std::string &stream) {
  auto found = streams.find(stream);
  return found == streams.end() ? nullptr : &found->second;
}

void TapProtocol::open(const std::string &stream) {
  streams[stream] = {};
  send(message::Open{stream});
}

const message::Opened *TapProtocol::opened(const std::string &stream) const {
  const std::optional<message::Opened> &answer = streams.at(stream).opened;
  return answer ? &*answer : nullptr;
}

uint64_t TapProtocol::identify(const std::string &stream,
                               const Layout &layout) {
  std::vector<KnownLayout> &layouts = streams.at(stream).layouts;
  uint64_t id = std::ranges::find(layouts, layout, &KnownLayout::layout) -
                layouts.begin();
  if (layout.empty())
    return maxLayoutsPerStream;
  if (id == layouts.size() && id < maxLayoutsPerStream) {
    layouts.push_back({layout});
    send(message::NewLayout{stream, id, layout});
  }
  return id;
}

bool TapProtocol::awaitsKernel(const std::string &stream,
                               uint64_t layoutId) const {
  const Stream &state = streams.at(stream);
  return isAttached && layoutId < state.layouts.size() &&
         state.layouts[layoutId].awaited &&
         std::ranges::any_of(state.plans.at(state.nextOrdinal).services,
                             &PlannedService::inTap);
}

bool TapProtocol::awaitsParams(const std::string &stream) const {
  const Stream &state = streams.at(stream);
  return isAttached && !state.starved && state.lacksGrant();
}

const ParamSet *
TapProtocol::Stream::paramsFor(const PlannedService &service) const {
  if (!service.needsGrant(nextOrdinal))
    return &service.params;
  auto grant = grants.find({nextOrdinal, service.key});
  return grant == grants.end() ? nullptr : &grant->second;
}

bool TapProtocol::Stream::lacksGrant() const {
  return std::ranges::any_of(plans.at(nextOrdinal).services,
                             [&](const PlannedService &service) {
                               return service.inTap && !paramsFor(service);
                             });
}

std::optional<TapWork>
TapProtocol::Stream::workWith(const LinkedKernel &kernel) const {
  const Plan &plan = plans.at(nextOrdinal);
  if (kernel.edition != plan.edition)
    return std::nullopt;
  TapWork work{.kernel = kernel.code,
               .specialized = kernel.specialized,
               .needsRaw = kernel.services.size() < plan.services.size()};
  for (const ServiceKey &key : kernel.services) {
    auto service = std::ranges::find(plan.services, key, &PlannedService::key);
    const ParamSet *params =
        service == plan.services.end() ? nullptr : paramsFor(*service);
    if (!params || !kernel.code->accepts(work.services.size(), *params))
      return std::nullopt;
    work.services.push_back({.key = key, .inTap = true, .params = *params});
  }
  return work;
}

TapWork TapProtocol::claim(const std::string &stream, uint64_t layoutId) {
  if (!isAttached)
    return {};
  Stream &state = streams.at(stream);
  TapWork best;
  if (layoutId < state.layouts.size()) {
    KnownLayout &layout = state.layouts[layoutId];
    layout.awaited = false;
    uint32_t edition = state.plans.at(state.nextOrdinal).edition;
    std::erase_if(layout.kernels, [&](const LinkedKernel &kernel) {
      return kernel.edition < edition;
    });
    for (const LinkedKernel &kernel : layout.kernels)
      if (!state.promised && !best.specialized)
        if (std::optional<TapWork> work = state.workWith(kernel))
          best = std::move(*work);
  }
  best.needsGhosts =
      state.promised ||
      std::ranges::any_of(state.plans.at(state.nextOrdinal).services,
                          &PlannedService::readsGhosts);
  state.starved = state.lacksGrant();

  ++state.nextOrdinal;
  state.plans.forgetBefore(state.nextOrdinal);
  state.grants.erase(state.grants.begin(),
                     state.grants.lower_bound({state.nextOrdinal, {}}));
  return best;
}

void TapProtocol::offer(uint64_t id, BlockRef block,
                        message::Location location) {
  bool inMemory = std::holds_alternative<message::InMemory>(location);
  send(message::Offer{*block, std::move(location)});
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
    state->nextOrdinal = opened.nextOrdinal;
    for (Plan &plan : std::exchange(opened.plans, {}))
      state->plans.add(std::move(plan));
    state->opened = std::move(opened);
  }
}

void TapProtocol::handle(message::Grant &grant) {
  if (Stream *state = find(grant.stream)) {
    state->grants[{grant.ordinal, grant.service}] = std::move(grant.params);
    state->starved = false;
  }
}

void TapProtocol::handle(message::Prepare &prepare) {
  if (Stream *state = find(prepare.stream)) {
    state->promised = true;
    send(
        message::Promise{prepare.stream, prepare.switchId, state->nextOrdinal});
  }
}

void TapProtocol::handle(message::Outcome &outcome) {
  if (Stream *state = find(outcome.stream)) {
    state->promised = false;
    if (outcome.plan)
      state->plans.add(std::move(*outcome.plan));
  }
}

void TapProtocol::handle(message::Release &release) {
  if (auto block = held.extract({release.stream, release.ordinal})) {
    released.push_back(block.mapped().id);
    ++releases;
  }
}

void TapProtocol::receiveKernel(const message::KernelReady &ready,
                                std::shared_ptr<const Kernel> kernel) {
  silence = {};
  Stream *state = find(ready.stream);
  if (!state || ready.layoutId >= state->layouts.size())
    return;
  KnownLayout &layout = state->layouts[ready.layoutId];
  layout.awaited = false;
  if (!kernel)
    return;
  std::erase_if(layout.kernels, [&](const LinkedKernel &old) {
    return !old.specialized && !ready.specialized &&
           old.edition == ready.edition;
  });
  layout.kernels.push_front(
      {ready.edition, ready.specialized, ready.services, std::move(kernel)});
  int specialized = 0;
  for (auto each = layout.kernels.begin(); each != layout.kernels.end();)
    each = each->specialized && ++specialized > maxSpecializedPerLayout
               ? layout.kernels.erase(each)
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
  // A stager may still be reading the block, so it stays until released.
  if (found != held.end() && isAttached)
    found->second.logged = true;
  else if (found != held.end())
    held.erase(found);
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
  return blocks;
}

} // namespace ds
