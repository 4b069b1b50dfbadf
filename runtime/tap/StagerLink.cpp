#include "runtime/tap/StagerLink.h"

#include "runtime/net/FabricProbe.h"
#include "runtime/support/Text.h"
#include "runtime/support/Threads.h"
#include "runtime/support/Warnings.h"
#include "runtime/tap/ProcessPhases.h"

#include <algorithm>

namespace ds {
namespace {

constexpr Milliseconds firstKernelWait(1000);

/// A stager shows no headway while it writes and syncs a block, and logging the
/// block would take as long. So a slow disk's time for it is allowed.
Milliseconds timeToStore(const std::vector<TapProtocol::HeldBlock> &blocks) {
  constexpr uint64_t bytesPerMillisecond = 25'000;
  uint64_t largestBytes = 0;
  for (const TapProtocol::HeldBlock &held : blocks)
    largestBytes = std::max(largestBytes, held.block->sizeBytes());
  return Milliseconds(largestBytes / bytesPerMillisecond);
}

Status awaitWelcome(Channel &channel, Instant deadline) {
  for (;;) {
    Expected<Bytes> frame = channel.awaitFrame(deadline);
    Expected<message::Message> answer =
        frame ? message::decodeMessage(*frame) : frame.error();
    if (!answer)
      return Error{"the stager did not admit it: " + answer.error().message};
    if (const auto *welcome = std::get_if<message::Welcome>(&*answer))
      return welcome->refusal.empty() ? Status() : Error{welcome->refusal};
  }
}

} // namespace

Expected<std::unique_ptr<StagerLink>>
StagerLink::start(StagerConnection connection, const Config &config,
                  message::Hello hello, Owner owner) {
  Transport transport = config.staging.transport;
  if (transport == Transport::Shm && !connection.sameHost)
    return Error{"the transport is \"shm\", but the stager is on another host"};
  Expected<SharedArena> arena = SharedArena::create();
  if (!arena)
    return arena.error();

  hello.timeoutMs = config.tap.timeout.count();
  hello.target = hostTarget();
  std::unique_ptr<FabricSource> fabric;
  if (transport == Transport::Fabric || !connection.sameHost) {
    Expected<ProvenPath> path = provePath(
        connection.channel, config.staging.provider, config.tap.timeout);
    if (!path)
      return errorAt(config.staging.providerOrigin, path.error().message);
    fabric = std::move(path->source);
    hello.passedOver = path->passedOver;
    hello.fabricProvider = fabric->provider();
    hello.fabricAddress = fabric->name();
  }
  BufferPool pool(std::move(*arena), config.tap.bufferBytes);
  if (fabric)
    pool.onRemoval = std::bind_front(&FabricSource::withdraw, fabric.get());
  connection.channel.send(message::encodeMessage(hello),
                          fabric ? -1 : pool.descriptor());
  Status admitted =
      awaitWelcome(connection.channel, Clock::now() + config.tap.timeout);
  if (admitted && owner.onAdmitted)
    admitted = owner.onAdmitted(connection.run);
  if (!admitted)
    return admitted.error();
  return std::make_unique<StagerLink>(
      std::move(connection.channel), std::move(pool), std::move(fabric),
      connection.sameHost, hello, std::move(owner));
}

StagerLink::StagerLink(Channel channel, BufferPool pool,
                       std::unique_ptr<FabricSource> fabric, bool sameHost,
                       const message::Hello &hello, Owner owner)
    : isSameHost(sameHost), isMemoryShared(!fabric), timeout(hello.timeoutMs),
      rank(hello.rank), writer(hello.writer), log(owner.log),
      onLost(std::move(owner.onLost)), protocol(rank, timeout, Clock::now()),
      channel(std::move(channel)), pool(std::move(pool)),
      fabric(std::move(fabric)),
      progress(startQuietThread("ds-tap", [this] { makeProgress(); })) {}

StagerLink::~StagerLink() {
  {
    Lock lock(mutex);
    stopping = true;
  }
  doorbell.ring();
  if (progress.joinable())
    progress.join();
  ProcessPhases::instance().remove(*this);
}

bool StagerLink::attached() const {
  Lock lock(mutex);
  return protocol.attached();
}

uint64_t StagerLink::blocksLogged() const {
  Lock lock(mutex);
  return loggedCount;
}

uint64_t StagerLink::blocksReleased() const {
  Lock lock(mutex);
  return protocol.releaseCount();
}

void StagerLink::reuseReleased() {
  for (uint64_t id : protocol.takeReleased())
    pool->release(id);
}

void StagerLink::sendOutgoing() {
  std::vector<message::Message> outgoing = protocol.takeOutgoing();
  if (channel && sending)
    sending = outbox.send(*channel, std::move(outgoing));
  if (channel && channel->hasBacklog() &&
      std::this_thread::get_id() != progress.get_id())
    doorbell.ring();
}

/// Returns when to look again. With no block to pull, the stager need not know.
Instant StagerLink::correctPhases() {
  if (!protocol.attached() || !protocol.holdsBlocks())
    return Instant::max();
  Instant now = Clock::now();
  if (std::optional<PhaseProfile> phaseProfile = phases.correction(now)) {
    channel->send(
        message::encodeMessage(message::Phases{std::move(*phaseProfile)}));
    sendOutgoing();
  }
  return phases.nextCheck(now);
}

void StagerLink::reportPhases() {
  if (!isReportingPhases.exchange(true))
    ProcessPhases::instance().add(*this);
}

void StagerLink::hint(Hint event, bool isInferred) {
  Lock lock(mutex);
  if (event == Hint::Iteration)
    return phases.beginIteration();
  if (isInferred && marksOwnPhases)
    return;
  if (!isInferred && !std::exchange(marksOwnPhases, true))
    phases = {};
  if (event == Hint::ComputeBegins)
    return phases.beginCompute(Clock::now());
  if (phases.endCompute(Clock::now()))
    correctPhases();
}

void StagerLink::detach(const std::string &why) {
  if (!protocol.attached())
    return;
  // The open log then tells a stager that this rank is alive.
  (void)log.append(note::TapReport{.rank = rank, .writer = writer},
                   /*sync=*/false);
  warn("rank " + std::to_string(rank) + " has lost its stager (" + why +
       "); its blocks now go, unfiltered, to " + quote(log.path().native()));
  protocol.detach();
  // The endpoint first: no read may touch the buffer once that goes. The pages
  // are not discarded, since a stager that wakes up may still read them.
  fabric.reset();
  pool.reset();
  channel.reset();
  outbox.clear();
  changed.notify_all();
  doorbell.ring();
}

void StagerLink::abandon(const std::string &why) {
  Lock lock(mutex);
  detach(why);
}

void StagerLink::linkKernel(const message::KernelReady &ready, Lock &lock) {
  std::shared_ptr<const Kernel> kernel;
  if (!ready.services.empty()) {
    lock.unlock();
    Expected<std::shared_ptr<const Kernel>> linked = Kernel::load(ready.image);
    if (linked)
      kernel = *linked;
    else if (!ready.specialized)
      warn("rank " + std::to_string(rank) + " leaves its operators to the " +
           "stager: " + linked.error().message);
    lock.lock();
  }
  protocol.receiveKernel(ready, std::move(kernel));
}

Status StagerLink::exchange(Lock &lock) {
  Status open = channel->exchange();
  while (std::optional<Bytes> frame =
             channel ? channel->next() : std::nullopt) {
    Expected<message::Message> incoming = message::decodeMessage(*frame);
    if (!incoming)
      return incoming.error();
    if (const auto *ready = std::get_if<message::KernelReady>(&*incoming))
      linkKernel(*ready, lock);
    else
      protocol.receive(std::move(*incoming));
    sendOutgoing();
    reuseReleased();
  }
  sendOutgoing();
  changed.notify_all();
  if (open && !sending)
    return sending;
  if (open && !protocol.tick(Clock::now()))
    return Error{"it has been silent for " + std::to_string(timeout.count()) +
                 " ms"};
  return open;
}

void StagerLink::makeProgress() {
  try {
    Lock lock(mutex);
    while (!stopping && protocol.attached()) {
      Instant wakeAt = std::min(correctPhases(), Clock::now() + timeout / 8);
      std::array interests = {channel->interest(), doorbell.interest()};
      std::vector<SharedArena::Range> stale = pool->takeStale();
      bool phasesAreWanted = protocol.phasesAreWanted();
      bool mustLog = !protocol.tooLate().empty();
      lock.unlock();
      // On failure they stay held, until a flush says so.
      if (mustLog)
        (void)logUnstored(UINT64_MAX, /*onlyTooLate=*/true);
      if (phasesAreWanted)
        reportPhases();
      std::ranges::for_each(std::exchange(stale, {}), SharedArena::discard);
      pollUntil(interests, wakeAt);
      doorbell.reset();
      lock.lock();
      if (!stopping && protocol.attached())
        if (Status open = exchange(lock); !open)
          detach(open.error().message);
    }
    if (stopping)
      return;
    lock.unlock();
    // On failure the blocks stay held, and the next flush tries again.
    if (Status logged = logUnstored(); !logged)
      report(logged.error());
    onLost();
  } catch (const std::exception &failure) {
    Lock lock(mutex);
    detach(failure.what());
  }
}

std::optional<message::Opened>
StagerLink::open(const std::string &stream,
                 std::optional<message::Progress> progress) {
  Lock lock(mutex);
  protocol.open(stream, progress);
  sendOutgoing();
  if (!changed.wait_for(lock, timeout, [&] {
        return !protocol.attached() || protocol.opened(stream);
      }))
    detach("it did not answer ds_open");
  const message::Opened *answer = protocol.opened(stream);
  return answer ? std::optional(*answer) : std::nullopt;
}

TapWork StagerLink::claim(const std::string &stream, const Layout &layout,
                          int64_t step, bool awaitsKernel) {
  Lock lock(mutex);
  protocol.foresee(stream, layout, step);
  sendOutgoing();
  // Without its kernel, all of a GPU's block would have to be copied.
  bool isOnGpu = !gpuOf(layout).empty();
  changed.wait_for(
      lock, isOnGpu ? timeout : std::min(firstKernelWait, timeout),
      [&] { return !awaitsKernel || !protocol.awaitsKernel(stream); });
  changed.wait_for(lock, timeout,
                   [&] { return !protocol.awaitsParams(stream); });
  // What it asks for goes out with the offer.
  return protocol.claim(stream);
}

Expected<Plan> StagerLink::settledPlan(const std::string &stream,
                                       const std::string &service) {
  Lock lock(mutex);
  std::optional<Plan> plan;
  auto isKnown = [&] {
    plan = protocol.settledPlan(stream);
    const PlannedService *named = plan ? plan->find(service) : nullptr;
    return plan && !(named && named->grantedFrom);
  };
  changed.wait_for(lock, timeout,
                   [&] { return isKnown() || !protocol.attached(); });
  if (isKnown())
    return std::move(*plan);
  return Error{protocol.attached() ? "the stager has not said what holds"
                                   : "this rank has lost its stager"};
}

void StagerLink::signal(message::Signal signal) {
  Lock lock(mutex);
  protocol.signal(std::move(signal));
  sendOutgoing();
}

/// Gives up if a whole timeout passes with nothing pulled or released, and then
/// waits no more until something is.
void StagerLink::waitWhileReleasing(Lock &lock,
                                    const std::function<bool()> &done) {
  if (done())
    return;
  protocol.announceWaiting();
  sendOutgoing();
  while (stuckAt != protocol.headway()) {
    uint64_t before = protocol.headway();
    if (!changed.wait_for(
            lock, timeout + timeToStore(protocol.unstored()), [&] {
              return !protocol.attached() || protocol.headway() != before;
            }))
      stuckAt = before;
    if (!protocol.attached() || done())
      return;
  }
}

std::optional<BufferPool::Lease>
StagerLink::acquire(const BufferPool::Need &need, bool wait) {
  Lock lock(mutex);
  std::optional<BufferPool::Lease> lease;
  if (protocol.attached())
    waitWhileReleasing(lock, [&] {
      lease = pool->acquire(need);
      return lease || !wait || !protocol.holdsBlocks() ||
             !pool->couldEverHold(need);
    });
  return lease;
}

bool StagerLink::couldEverHold(const BufferPool::Need &need) const {
  Lock lock(mutex);
  return pool && pool->couldEverHold(need);
}

void StagerLink::giveBack(const BufferPool::Lease &lease) {
  Lock lock(mutex);
  if (pool)
    pool->release(lease.id);
}

bool StagerLink::recall(
    const std::function<bool(const std::string &)> &isLive) {
  Lock lock(mutex);
  if (!protocol.attached() ||
      std::ranges::none_of(protocol.unstored(), [&](const auto &held) {
        return isLive(held.block->stream);
      }))
    return false;
  protocol.announceWaiting();
  sendOutgoing();
  return std::exchange(recalledAt, protocol.releaseCount()) !=
         protocol.releaseCount();
}

Status StagerLink::offer(Block block, const BufferPool::Lease &lease,
                         std::span<const BufferPool::Lease> loans) {
  message::InMemory location{lease.slab.offset, lease.slab.sizeBytes};
  std::vector<uint64_t> writtenBytes;
  writtenBytes.reserve(lease.columns.size());
  location.extents.reserve(lease.columns.size());
  for (const Part &part : block.parts)
    for (size_t i = 0; i < part.fields.size(); ++i) {
      auto placeIn = [&](const BufferPool::Lease &each) {
        return uintptr_t(part.columns[i]) - uintptr_t(each.slab.memory.get());
      };
      auto loan = std::ranges::find_if(loans, [&](const auto &each) {
        return placeIn(each) < each.slab.sizeBytes;
      });
      bool isLent = loan != loans.end();
      writtenBytes.push_back(isLent ? 0 : part.columnBytes(i));
      location.extents.push_back(isLent ? message::Extent{placeIn(*loan), 0,
                                                          loan->slab.offset,
                                                          loan->slab.sizeBytes}
                                        : message::Extent{placeIn(lease)});
    }
  Lock lock(mutex);
  if (pool) {
    pool->settle(lease.id, writtenBytes, descriptionBytes(block));
    for (const BufferPool::Lease &loan : loans)
      pool->tie(loan.id, lease.id);
  }
  if (fabric) {
    std::vector<ByteSpan> slabs = {lease.slab.bytes()};
    for (const BufferPool::Lease &loan : loans)
      slabs.push_back(loan.slab.bytes());
    auto exposed = fabric->expose(block, slabs);
    if (exposed)
      location.extents = std::move(*exposed);
    else
      detach(exposed.error().message);
  }
  lastOfferedId = std::max(lastOfferedId, lease.id);
  protocol.offer(lease.id, std::make_shared<Block>(std::move(block)),
                 std::move(location));
  // The forecast goes first, and the progress thread keeps watch on it from now
  // on.
  if (correctPhases() != Instant::max())
    doorbell.ring();
  sendOutgoing();
  if (protocol.attached())
    return {};
  lock.unlock();
  return logUnstored();
}

void StagerLink::announce(Block block, message::Location location) {
  Lock lock(mutex);
  protocol.offer(0, std::make_shared<Block>(std::move(block)),
                 std::move(location));
  sendOutgoing();
}

uint64_t StagerLink::skippedOutputs(const std::string &stream) const {
  Lock lock(mutex);
  return protocol.skippedOutputs(stream);
}

void StagerLink::recallLayouts(const std::string &stream, int64_t lastStep,
                               const StagerLink &last) {
  std::scoped_lock lock(mutex, last.mutex);
  for (const Layout &layout : last.protocol.layoutsOf(stream))
    protocol.foresee(stream, layout, lastStep);
  sendOutgoing();
}

void StagerLink::offerAgain(message::Offer offer) {
  Lock lock(mutex);
  protocol.offerAgain(std::move(offer));
  sendOutgoing();
}

Status StagerLink::logUnstored(uint64_t lastId, bool onlyTooLate) {
  std::lock_guard logging(loggingMutex);
  Lock lock(mutex);
  for (const TapProtocol::HeldBlock &held :
       onlyTooLate ? protocol.tooLate() : protocol.unstored(lastId)) {
    // While a stager is attached, it may release the block at any moment, and
    // another thread reuse its memory. The lock holds that off.
    if (!protocol.attached() || held.isTooLate)
      lock.unlock();
    Status logged = log.keep(*held.block);
    if (!lock)
      lock.lock();
    if (!logged)
      return logged;
    protocol.markLogged(held.id);
    ++loggedCount;
    reuseReleased();
    changed.notify_all();
  }
  return {};
}

Status StagerLink::flush() {
  Lock lock(mutex);
  uint64_t lastId = lastOfferedId;
  waitWhileReleasing(lock, [&] { return protocol.unstored(lastId).empty(); });
  lock.unlock();
  return logUnstored(lastId);
}

bool StagerLink::sayGoodbye(const note::TapReport &report) {
  Lock lock(mutex);
  if (!protocol.attached())
    return false;
  protocol.sayGoodbye(report);
  sendOutgoing();
  changed.wait_for(
      lock, stuckAt == protocol.headway() ? Milliseconds(0) : timeout,
      [&] { return !protocol.attached() || protocol.goodbyeHeard(); });
  return protocol.goodbyeHeard();
}

} // namespace ds
