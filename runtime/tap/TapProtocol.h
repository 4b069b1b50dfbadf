// The tap's side of the protocol, as a state machine with no I/O, threads or
// clock of its own. StagerLink drives it in a job; the tests drive it by seed.
#pragma once

#include "runtime/jit/Kernel.h"
#include "runtime/net/Messages.h"
#include "runtime/support/Clock.h"
#include "runtime/tap/SkipWatch.h"

#include <deque>
#include <map>

namespace ds {

/// What the tap is to do with one output.
struct TapWork {
  std::shared_ptr<const Kernel> kernel;       ///< Null if the block goes raw.
  bool specialized = false, isRemade = false; ///< As in message::KernelReady.
  /// The kernel's services, with this output's params and their heads.
  std::vector<PlannedService> services;
  /// Some service is left for the block's next holder.
  bool needsRaw = true;
  /// Whoever gets the raw block may run a stencil on it.
  bool needsGhosts = true;

  /// No service takes the block.
  bool isIdle() const { return !kernel && !needsRaw; }
};

class TapProtocol {
public:
  /// A block that the tap owns until it is released or in the tap's log.
  struct HeldBlock {
    uint64_t id = 0; ///< The caller's, increasing.
    BlockRef block;
    bool logged = false;
    bool isTooLate = false; ///< No stager will read it.
  };

  TapProtocol(int32_t rank, Milliseconds timeout, Instant now)
      : rank(rank), timeout(timeout), lastTick(now) {}

  // What the application does.

  void open(const std::string &stream,
            std::optional<message::Progress> progress = {});
  /// Null until the stager has answered.
  const message::Opened *opened(const std::string &stream) const;
  /// Describes the stream's next output, and asks for its kernel if need be.
  void foresee(const std::string &stream, const Layout &layout, int64_t step);
  std::vector<Layout> layoutsOf(const std::string &stream) const {
    return streams.contains(stream) ? streams.at(stream).layouts
                                    : std::vector<Layout>();
  }
  /// As in message::Counted.
  uint64_t skippedOutputs(const std::string &stream) const {
    return streams.contains(stream) ? streams.at(stream).skipped : 0;
  }
  /// Whether ds_end should wait before it calls claim(). On a GPU it does so
  /// once for each kernel, and elsewhere only for a layout's first.
  bool awaitsKernel(const std::string &stream) const;
  bool awaitsParams(const std::string &stream) const;
  /// Begins that output: no switch can apply to it after this, unless the block
  /// goes raw.
  TapWork claim(const std::string &stream);
  /// `id` is kept if the block is in memory. After detach(), nothing is sent.
  void offer(uint64_t id, BlockRef block, message::Location location);
  /// For an output from before open().
  void offerAgain(message::Offer offer) { send(std::move(offer)); }
  /// Tells the stager that the application is blocked on the held blocks.
  void announceWaiting() { send(message::Waiting{}); }
  void sayGoodbye(const note::TapReport &report);
  void signal(message::Signal signal) { send(std::move(signal)); }

  /// What held for the output before the stream's last, which is the same on
  /// every rank. That step of slack is why it is nearly always known already;
  /// absent while it is not.
  std::optional<Plan> settledPlan(const std::string &stream) const;

  // What happens to it.

  void receive(message::Message incoming);
  /// `kernel` is the message's image, linked; null if there is none.
  void receiveKernel(const message::KernelReady &ready,
                     std::shared_ptr<const Kernel> kernel);
  /// Returns false once the stager has been silent for the timeout.
  bool tick(Instant now);
  /// The stager is gone for good. Held blocks are now the tap's to log.
  void detach();
  void markLogged(uint64_t id);

  // What it wants done.

  bool attached() const { return isAttached; }
  bool goodbyeHeard() const { return heardFarewell; }
  bool phasesAreWanted() const { return wantsPhases; }
  std::vector<message::Message> takeOutgoing();
  /// Blocks whose memory may be reused.
  std::vector<uint64_t> takeReleased();
  /// The held blocks, up to `lastId`, that are not yet stored anywhere, oldest
  /// first.
  std::vector<HeldBlock> unstored(uint64_t lastId = UINT64_MAX) const;
  /// Those of them that the stager has handed back.
  std::vector<HeldBlock> tooLate() const;
  bool holdsBlocks() const { return !held.empty(); }
  uint64_t releaseCount() const { return releases; }
  /// Goes up as blocks are pulled and released, to tell a slow stager from a
  /// stuck one.
  uint64_t headway() const { return releases + pulledBytes; }

private:
  struct LinkedKernel {
    bool specialized = false, isRemade = false;
    std::vector<ServiceKey> services;
    std::shared_ptr<const Kernel> code;
  };
  /// The kernels for one layout and one choice of services.
  struct Variant {
    size_t layout = 0;
    std::vector<message::TapShare> shares;
    uint32_t edition = 0; ///< Of the newest plan that it was wanted for.
    bool isAnswered = false;
    bool wasClaimed = false; ///< An output has gone by since it was asked for.
    std::deque<LinkedKernel> kernels; ///< Newest first.
  };
  struct Stream {
    std::optional<message::Opened> opened;
    bool isResumed = false;
    /// Among all ranks' outputs. A block's own ordinal leaves out `skipped`.
    uint64_t nextOrdinal = 0, skipped = 0;
    SkipWatch skips;
    int64_t lastStep = -1, stepBeforeLast = -1;
    /// Of the next output: foreseen, or else guessed from the last.
    int64_t step = 0;
    size_t layout = SIZE_MAX;
    bool isNewLayout = false;

    Timeline plans;
    std::optional<uint64_t> promisedFrom;
    /// Until it knows which output this step was, to which it has applied a
    /// plan, it cannot say where another may begin, and so keeps a switch
    /// waiting.
    std::optional<int64_t> plannedInDoubt;
    std::optional<uint64_t> switchWaiting;
    std::map<std::pair<uint64_t, ServiceKey>, ParamSet> grants;
    /// A wait for a grant was in vain, so there is none until the stager has
    /// caught up.
    bool starved = false;
    bool sendsRaw = false;
    std::vector<Layout> layouts;
    std::map<uint64_t, Variant> variants;
    uint64_t lastVariant = 0;

    /// The stager has gone on without it, and may have forgotten its plan.
    bool isBehind() const { return opened && step <= opened->lastStep; }
    /// Whether the next output's plan is known, and can be relied on.
    bool isPlanned() const;
    uint64_t settledOrdinal() const {
      return std::max(nextOrdinal, steeringSlack) - steeringSlack;
    }
    const ParamSet *paramsFor(const PlannedService &service,
                              uint64_t ordinal) const;
  };

  Duty dutyOf(const Stream &state, const PlannedService &service) const;
  bool runsHere(const Stream &state, const PlannedService &service) const {
    return service.inTap && dutyOf(state, service) == Duty::Owed;
  }
  bool lacksGrant(const Stream &state) const;
  /// For the next output. Null if that needs none, or can have none.
  Variant *wantVariant(const std::string &stream, Stream &state);
  static std::optional<TapWork> workWith(const Stream &state,
                                         const LinkedKernel &kernel);
  void answerSwitch(const std::string &stream, Stream &state);
  void forgetThePast(const std::string &stream, Stream &state);

  void send(message::Message outgoingMessage);
  Stream *find(const std::string &stream);
  void handle(message::Opened &opened);
  void handle(message::Grant &grant);
  void handle(message::Prepare &prepare);
  void handle(message::Outcome &outcome);
  void handle(message::Begun &output);
  void handle(message::Counted &output);
  void handle(message::Release &release);
  void handle(message::TooLate &refusal);
  void handle(message::Heartbeat &beat) { pulledBytes = beat.pulledBytes; }
  void handle(message::Farewell &) { heardFarewell = true; }
  void handle(message::SendRaw &request);
  void handle(message::WantPhases &) { wantsPhases = true; }
  void handle(auto &) {}

  int32_t rank;
  Milliseconds timeout;
  Instant lastTick;
  Clock::duration silence{};
  bool isAttached = true;
  bool heardFarewell = false, wantsPhases = false;
  std::map<std::string, Stream> streams;
  std::map<std::pair<std::string, uint64_t>, HeldBlock> held;
  std::vector<message::Message> outgoing;
  std::vector<uint64_t> released;
  uint64_t releases = 0, pulledBytes = 0, blocksTooLate = 0;
};

} // namespace ds
