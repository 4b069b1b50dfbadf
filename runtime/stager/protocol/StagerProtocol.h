// The stager's side of the protocol, as a state machine with no I/O, threads or
// clock of its own. Events change its state; advance() then starts the work
// that has become possible.
//
// A block is offered, pulled, given the services that it lacks, published with
// the rest of its step, and only then released. If its rank is waiting while
// the step waits for another, or memory has run out, it is logged instead and
// the step goes on from the log.
//
// A step that is held as history is copied and released, and then rests until
// it is woken or too old.
//
// A step that has waited too long for a rank goes on without it, and its blocks
// stay in a log, so that recovery can make it whole if the rank's turns up.
//
// Blocks are matched by step. A rank that offers a later step than the others
// has skipped theirs, which is published without it.
//
// A checkpoint is pulled, logged and published only after all that the ranks
// wrote before it, so that a restart from it leaves no hole.
//
// In a crew, each stager does this for its own ranks, and learns by reductions
// when a step is whole and when all are ready to publish it.
#pragma once

#include "runtime/sched/PullScheduler.h"
#include "runtime/stager/group/JointOutputs.h"
#include "runtime/stager/group/Reductions.h"
#include "runtime/stager/planner/StreamPlanner.h"
#include "runtime/stager/protocol/LiveStream.h"

namespace ds {

class StagerProtocol {
public:
  struct Settings {
    uint64_t memoryBytes = 0;
    Milliseconds timeout{};
    Seat seat;
    uint32_t writers = UINT32_MAX; ///< The most stagers that write at a time.
    Milliseconds rankTimeout{};
  };

  StagerProtocol(note::RunBegan configured, PullScheduler scheduler,
                 Settings settings, StagerEffects &effects);

  /// Goes on with a run whose stagers have ended. `logged` are the blocks in
  /// their logs.
  void resume(const RunHistory &history,
              const std::vector<message::Offer> &logged);
  bool isRegrouping(const std::string &stream) const {
    return streams.contains(stream) &&
           streams.at(stream).planner.isRegrouping();
  }

  // From taps and commands.

  void open(PeerId tap, int32_t rank, int32_t ranks,
            const message::Open &request);
  void offer(PeerId tap, message::Offer offered);
  void waiting(PeerId tap);
  void notePhases(PeerId tap, Forecast forecast) {
    forecasts.insert_or_assign(tap, std::move(forecast));
  }
  void promise(PeerId tap, const message::Promise &promised);
  void tapLeft(PeerId tap, bool saidGoodbye);
  void request(const std::string &stream, Request wanted) {
    streamNamed(stream).planner.request(std::move(wanted));
  }
  void reschedule(PullScheduler replacement) {
    scheduler = std::move(replacement);
  }
  /// Has a rank's next raw block profiled, once its step is stored.
  void sample(const std::string &stream, int32_t rank);
  /// No more will be offered: finish what can be, and log the rest.
  void drain() { draining = true; }

  /// From a stager. A broadcast is passed on, whoever it is for.
  void hear(crew::Message incoming);

  // Answers to StagerEffects.

  void pulled(const BlockId &id, Expected<BlockRef> block);
  void paused(const BlockId &id, uint64_t landedBytes);
  void applied(const BlockId &id, Block block);
  /// `block` is the copy in the log.
  void logged(const BlockId &id, Expected<BlockRef> block);
  void retained(const BlockId &id, Expected<BlockRef> copy);
  void profiled(const BlockId &id);
  void specialized(const OutputId &id, ParamSet params);
  void published(const OutputId &id, bool succeeded);
  void inherited(const std::string &stream, Inheritance inheritance);

  void advance(Instant now);
  /// When to advance() again, if no event comes first.
  Instant retryAt() const { return std::min(schedulerRetryAt, flushRetryAt); }

  /// After advance(): nothing is under way, and nothing more can be started.
  bool idle() const;
  uint64_t usedBytes() const { return memory.usedBytes; }
  bool hasOffersFrom(PeerId tap) const;
  /// The newest version of a service, on whichever stream, even if it has been
  /// removed; or null.
  ServiceRef findService(const std::string &name) const;
  const Plan &newestPlan(const std::string &stream) const {
    return streams.at(stream).planner.newestPlan();
  }
  /// What holds, or is about to, on each stream that is known here.
  std::map<std::string, Plan> newestPlans() const;
  /// The streams that taps have opened or services name.
  std::vector<std::string> knownStreams() const;
  std::vector<LiveStream> liveStreams() const;
  Backlog backlog() const;
  /// A note for each step file that is still owed.
  std::vector<note::Published> unfinished() const;

private:
  struct HeldBlock {
    enum class State : uint8_t { Offered, Pulling, Here, Busy, Lost };

    PeerId tap = 0;
    BlockRef block;
    message::Location location;
    State state = State::Offered;
    /// Where the block is too, now that its tap has come back.
    std::optional<std::tuple<Block, message::InLog, PeerId>> fallback;
    Clock::duration lostAt{}; ///< By `uptime`.
    Allowed allowed;
    uint64_t landedBytes = 0;
    int failedPulls = 0;
    /// How many outputs its tap believes that it has skipped; absent if the tap
    /// is in doubt.
    std::optional<uint64_t> skipped = 0;
    bool urgent = false;
    /// The tap holds no memory for it.
    bool released = false;
    /// It is in a log: its tap's, or ours.
    bool logged = false;
    bool inOwnLog = false;
    uint64_t loggedBytes = 0, chargedBytes = 0;
    /// The services that were tried on it, with or without success.
    std::set<ServiceKey> tried;
    bool isSample = false, isRetained = false, hasGrids = false;
    StepRecord::OfRank record;
    std::optional<Instant> filteringSince, heldBackSince;

    bool dropped() const {
      return std::holds_alternative<message::Dropped>(location);
    }
    bool isDoneWith(const Service &service) const;
  };

  enum class Progress : uint8_t {
    Waiting,
    Specializing,
    Specialized,
    Ready,   ///< Here, and the crew has been told.
    Cleared, ///< Every stager is ready.
    Publishing,
    Published
  };

  /// One service, on one step.
  struct Task {
    Progress progress = Progress::Waiting;
    Duty duty = Duty::Owed;
    NumberRanges ranks;
    bool wasHeld = false, isMeasured = false;
    std::optional<ParamSet> nextParams;
    std::optional<Instant> publishedAt;

    bool isOwedBy(int32_t rank) const {
      return duty == Duty::Owed && ranks.contains(rank);
    }
    bool isHeldFor(int32_t rank) const {
      return duty == Duty::Held && ranks.contains(rank);
    }
    /// A step that is not owed still takes its turn at `specialize`, with no
    /// blocks, so that later params follow as usual.
    bool isDone() const {
      return progress ==
             (duty == Duty::Owed ? Progress::Published : Progress::Specialized);
    }
    /// Files are written in turn, so no later one can overtake it.
    bool isUnderWay() const {
      return isDone() || progress >= Progress::Publishing;
    }
  };

  struct Step {
    int64_t number = 0;
    uint64_t arrival = 0;
    Clock::duration began{}; ///< By `uptime`.
    std::map<int32_t, HeldBlock> blocks;
    std::map<ServiceKey, Task> tasks;
    uint32_t history = 0; ///< How many later outputs it is held for.
    /// A service failed on it, so its blocks must stay in a log.
    bool mustKeep = false;
    /// An earlier stager left a rank out of some file, which recovery will want
    /// its block for.
    bool wasOverdue = false;
    /// It waits for another stream's step, which is held back.
    bool followsHeldStep = false;
    bool isPlanned = false, isMeasured = false, isResting = false;

    bool hasLostBlock() const;
  };

  struct Stream {
    StreamPlanner planner;
    std::map<uint64_t, Step> steps;
    std::map<int64_t, uint64_t> ordinals; ///< Of `steps`, by number.
    /// When its last few outputs began to arrive, and the last one's `arrival`.
    std::deque<Instant> outputTimes;
    uint64_t timedArrival = 0;
    /// All ranks have offered the outputs before `wholeEnd`, whose ordinals are
    /// thus certain; this stager's own, those before `reportedEnd`.
    uint64_t wholeEnd = 0, reportedEnd = 0;
    int64_t lastWholeStep = -1;
    /// The ranks that lacked the outputs before this one have been told of
    /// them.
    uint64_t announcedEnd = 0;
    /// In a crew, some stager has lost a block of each of these.
    std::set<uint64_t> stalls;
    /// The outputs before this one were whole in time, or have been called
    /// overdue.
    uint64_t timedEnd = 0;
    /// The steps that have been, and when they were last gone through, by
    /// `uptime`.
    std::set<int64_t> overdueSteps;
    Clock::duration excusedAt{};
    /// The steps of finished outputs that the journal has yet to call settled.

    std::map<uint64_t, int64_t> finishedSteps;

    std::optional<int32_t> rankToSample;
    /// Between them, the ordinals of `steps`. A step is parked while it can
    /// only wait for another rank, so that one far ahead does not slow each
    /// event.
    std::set<uint64_t> awake, parked;

    Clock::duration interval() const;
    void unpark(uint64_t ordinal) { awake.insert(parked.extract(ordinal)); }
    void retire(uint64_t ordinal);
  };

  /// A step, as one pass of advance() sees it.
  struct StepView {
    const std::string &name;
    StreamPlanner &planner;
    uint64_t ordinal;
    Step &step;
    /// It or an earlier step lacks a block, so it may never finish.
    bool stalled;
    bool isWhole;
    /// It or an earlier step may be waiting for a scheduler or a switch.
    bool isHeldBack = false;
  };

  /// The blocks that have yet to land, and what the scheduler is told of each.
  struct Offers {
    Instant now;
    std::vector<HeldBlock *> blocks;
    std::vector<PullRequest> requests;
    /// By tap, the `arrival` of the first block that is only in its memory.
    std::map<PeerId, uint64_t> firstAtRisk;

    void noteRisk(const Step &step, const HeldBlock &held);
  };

  /// Calls `visit(step, held)` on every block.
  template <class Self, class Visit>
  static void forEachBlock(Self &self, Visit visit) {
    for (auto &[name, stream] : self.streams)
      for (auto &[ordinal, step] : stream.steps)
        for (auto &[rank, held] : step.blocks)
          visit(step, held);
  }
  Stream &streamNamed(const std::string &name);
  Step &stepOf(const BlockId &id);
  void admit(Stream &stream, PeerId tap, message::Offer offered);
  void offerAgain(Stream &stream, PeerId tap, const message::Offer &offered);
  void fallBack(HeldBlock &held);
  static int64_t firstUnpulled(const Stream &stream, int32_t rank);
  void recallBlock(Stream &stream, message::Offer &offered);
  void recallTask(const StreamPlanner &planner, const OutputId &id,
                  int64_t step, Task &task);
  void noteSettled(const std::string &name, Stream &stream);
  bool hasRunOut(Clock::duration since) const;
  bool mayGoWithout(const StreamPlanner &planner, int32_t rank) const;
  void excuseRanks(const std::string &name, Stream &stream, int64_t number);
  void callOverdue(const std::string &name, Stream &stream);
  void goWithout(Step &step, HeldBlock &held, Block description);
  void leaveOut(HeldBlock &held, Block description);
  void charge(HeldBlock &held);
  void replace(HeldBlock &held, BlockRef block);
  void giveUp(HeldBlock &held, const Error &why);
  void release(HeldBlock &held);
  void startLogging(const BlockId &id, HeldBlock &held);
  /// Logs it, after what its rank wrote before it if it may be a checkpoint.
  void logInOrder(const BlockId &id, HeldBlock &held);
  void advanceStream(const std::string &name, Stream &stream, Offers &offers);
  bool mayBeHeldBack(const Step &step, bool isSwitching) const;
  static bool canBeParked(const StepView &view);
  void planTasks(const std::string &name, const StreamPlanner &planner,
                 uint64_t ordinal, Step &step);
  void advanceBlock(const StepView &view, int32_t rank, HeldBlock &held);
  void advanceService(const StepView &view, const PlannedService &planned);
  bool finish(const StepView &view);
  void letGo(Step &step);
  void measure(const StepView &view);
  /// Each returns whether it has started work on the block.
  bool startProfile(const StepView &view, HeldBlock &held);
  bool startRetaining(const StepView &view, HeldBlock &held);
  void forgetHistory(Stream &stream, bool all);
  void listOffers(Stream &stream, Step &step, Offers &offers);
  void holdBackCheckpoints(Offers &offers) const;
  void startPulls(const Offers &offers);
  void relieveMemory(Instant now);
  void evict();

  // Which output a step is, in StagerOrder.cpp.
  /// Finds the step, or makes room for it. Returns its ordinal.
  uint64_t wakeStep(const std::string &name, Stream &stream, int64_t number);
  static void postpone(Stream &stream, uint64_t first);
  void noteSkips(const std::string &name, Stream &stream, uint64_t end,
                 int32_t rank);
  void reportOffered(const std::string &name, Stream &stream);
  void noteWhole(const std::string &name, Stream &stream, int64_t number);
  void announceOutputs(const std::string &name, Stream &stream);
  bool mayBeCheckpoint(const std::string &stream) const;
  /// Whether it is a checkpoint, and something before it is yet to be written.
  bool mustWaitItsTurn(const OutputId &id);

  void handle(crew::Recount &recount);
  void handle(crew::Count &count) { reductions.count(count); }
  void handle(crew::Census &census);
  void handle(crew::Report &report);
  void handle(crew::Reached &reached);
  void handle(crew::Stall &stall);
  void handle(crew::Overdue &overdue);
  void handle(crew::Fate &fate);
  void handle(crew::Specialized &result);
  void handle(crew::Published &result);
  void handle(crew::Write &order) { joint.write(std::move(order)); }
  void handle(crew::Wrote &wrote) { joint.noteWritten(wrote); }
  /// Null if this stager has no ranks in it.
  Step *findStep(const OutputId &id);
  void noteSpecialized(const OutputId &id, ParamSet params);

  const note::RunBegan configured;
  PullScheduler scheduler;
  const Milliseconds timeout, rankTimeout;
  const Seat seat;
  StagerEffects &effects;
  Reductions reductions;
  JointOutputs joint;

  std::map<std::string, Stream> streams;
  /// What earlier stagers did to outputs that they left unsettled.
  struct {
    std::map<BlockId, message::Offer> blocks;
    std::set<std::pair<std::string, int64_t>> files;   ///< Services and steps.
    std::set<std::pair<std::string, int64_t>> overdue; ///< Streams and steps.
    std::map<OutputId, ParamSet> specialized;
  } leftOver;
  /// The checkpoints that waited their turn in the last advance(), and whether
  /// one need wait no more.
  std::vector<OutputId> checkpointsWaiting;
  bool hasMoreToStart = false;
  std::set<int32_t> deadRanks, silentRanks;
  /// Leaves out the times when this process was stopped, and perhaps the ranks
  /// with it.
  Clock::duration uptime{};
  std::vector<HeldBlock *> justOffered; ///< Since the last advance().
  PullState memory;
  std::map<PeerId, Forecast> forecasts;
  Instant advancedAt, schedulerRetryAt = Instant::max();
  Instant flushRetryAt = Instant::max();
  uint64_t lastArrival = 0, lastPull = 0;
  uint32_t inFlight = 0;
  /// One block is filtered at a time, since its output's size is not known.
  bool applying = false;
  bool needsMemory = false;
  /// Some step is ready here, and waits for other stagers.
  bool awaitsCrew = false;
  std::optional<Instant> starvedSince;
  bool draining = false;
  uint64_t blocksInOwnLog = 0;
  bool keepOwnLog = false;
};

} // namespace ds
