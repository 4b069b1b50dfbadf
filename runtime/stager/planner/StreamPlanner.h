// Decides which services and params each output of one stream gets, and keeps
// the stream's taps agreed on it. A state machine with no I/O of its own.
//
// With `lag`, an output's params are a function of earlier outputs, and are
// simply granted. So are those that a trial gives, and those of later outputs
// while the plan's are provisional. Every other change is a switch:
//
//   Prepare ->     each tap stops running kernels, and
//   <- Vote     names the first output that it has not begun;
//   Outcome ->     the new plan holds from the highest of those.
//
// A raw block is bound to no plan, so a tap never waits for the outcome. In a
// group the lead decides, and a stager votes for its taps and its children.
//
// After a restart, a plan holds only up to the step after which an earlier
// launch changed it. Taps send raw past that step, so the lead needs no vote to
// replay the change.
#pragma once

#include "runtime/journal/RunHistory.h"
#include "runtime/stager/planner/PlanEditor.h"
#include "runtime/stager/protocol/StagerEffects.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Lists.h"

#include <deque>

namespace ds {

class StreamPlanner {
public:
  StreamPlanner(std::string stream, const std::vector<ServiceRef> &services,
                Milliseconds timeout, TreeRank treeRank,
                PlannerEffects &effects, bool followsEarlierRun = false);

  /// Goes on from where an earlier stager's journal ends.
  void resume(const RunHistory &history);
  /// Until every rank has come back, no one knows how far they have filtered.
  bool isRegrouping() const { return regroups; }

  struct Applicant {
    PeerId tap = 0;
    int32_t rank = 0, ranks = 1;
    std::optional<message::Progress> progress;
    /// The stager has yet to get its block of this step.
    int64_t firstUnpulled = INT64_MAX;
  };
  /// Why it may not join. `idle` says that no step of the stream is unfinished.
  std::optional<message::Opened> refusal(const Applicant &applicant,
                                         bool idle) const;
  /// Answers an Open.
  void join(const Applicant &applicant);
  void leave(PeerId tap, bool saidGoodbye);
  void hear(const stager_group::RankStatus &rankStatus);
  /// The taps write logs from now on.
  void close(std::string why);
  bool isClosed() const { return !closure.empty(); }
  enum class Turn : uint8_t {
    Next,
    Again,   ///< From a tap that has come back.
    TooLate, ///< The rank was excused from the output.
    Wrong
  };
  Turn noteOffer(PeerId tap, const Block &block, bool isInDoubt = false);
  /// It may be writing its blocks to a log.
  bool isAway(int32_t rank) const;
  /// Returns false unless the rank still owes this step.
  bool excuse(int32_t rank, int64_t step);
  /// Counts a step that came to light after a later one.
  void noteLateOutput() { ++offered; }
  void noteVote(PeerId tap, const message::Vote &vote);
  /// For the lead. All that are waiting go into the next switch to be decided.
  void request(Request wanted);
  void noteSpecialized(const ServiceKey &service, ParamSet params);
  void hear(const stager_group::MemberCount &memberCount);
  void hear(const stager_group::Prepare &prepare);
  void hear(const stager_group::Vote &vote);
  void hear(const stager_group::Outcome &outcome);
  /// Every rank has offered the output, here or elsewhere. They come in order.
  void noteWhole(Replay::Output output);
  /// The run's first output, once, if the lead needs inherit() for it.
  std::optional<Replay::Output> takeFirstOutput();
  void inherit(Inheritance inheritance) {
    replay.inherit(std::move(inheritance));
  }
  /// Starts, commits and calls off switches.
  void advance(Instant now);
  /// Every output before this one is finished.
  void forgetBefore(uint64_t ordinal);
  /// From now on, no request outlasts a switch that is called off.
  void stopRetrying() { retries = false; }
  bool hasRequests() const { return !requests.empty(); }
  /// While this holds, a held output may be about to be asked for.
  bool isSwitching() const {
    return pending || !requests.empty() || !unreplayed.empty();
  }
  void noteHistoryGone(uint64_t ordinal) {
    heldFrom = std::max(heldFrom, ordinal + 1);
  }
  void sendToRank(int32_t rank, const message::Message &outgoing);

  bool hasTaps() const { return !rankOfTap.empty(); }
  int32_t ranks() const { return rankCount; }
  /// Those that offer to this stager, in order. Empty until that is known.
  const std::vector<int32_t> &ownRanks() const { return rankList; }
  /// So no step of the stream waits for another stager's blocks.
  bool hasEveryRank() const { return std::ssize(rankList) == rankCount; }
  /// One past the highest ordinal that any rank has offered.
  uint64_t offeredEnd() const { return offered; }
  int64_t lastStep() const { return lastOfferedStep; }
  /// False while the lead may yet choose another plan for an offered output.
  bool isPlanned(uint64_t ordinal, int64_t step) const {
    return step <= planAt(ordinal).lastStep &&
           (!pending || !pending->hasVoted || ordinal < pending->firstOrdinal);
  }
  const Plan &planAt(uint64_t ordinal) const { return timeline.at(ordinal); }
  const ServiceRef &service(const ServiceKey &key) const {
    return versions.at(key).service;
  }
  std::vector<ServiceKey> serviceKeys() const { return keysOf(versions); }
  const Plan &newestPlan() const { return timeline.newest(); }
  /// As PlanEditor's, on the lead.
  ServiceRef newest(const std::string &name) const {
    return editor.newest(name);
  }
  /// Whether an output that was held for a service has become owed to it.
  bool isWoken(const std::string &name, uint64_t ordinal) const;
  /// Null until they have been granted.
  const ParamSet *paramsAt(const PlannedService &planned,
                           uint64_t ordinal) const;
  /// Those for the output's trial, if it needs one and its turn has come.
  std::optional<ParamSet> trialParamsAt(const PlannedService &planned,
                                        uint64_t ordinal) const;
  /// The output whose features `specialize` needs next, and what it starts
  /// from.
  uint64_t nextToSpecialize(const ServiceKey &key) const {
    return versions.at(key).nextToSpecialize;
  }
  ParamSet paramsToSpecialize(const ServiceKey &key) const {
    return versions.at(key).paramsAsOf(nextToSpecialize(key));
  }

private:
  struct Member {
    PeerId tap = 0; ///< 0 once it has left.
    /// It left without a goodbye, and may still be filtering by the old plan.
    bool lost = false;
    uint64_t nextOrdinal = 0; ///< For its next program.
    int64_t lastStep = -1;
    /// The steps up to this one have gone on, with its blocks or without.
    int64_t excusedStep = -1;
    /// The last that it applied a plan to, unsure which output it was.
    int64_t doubtedStep = -1;
    bool hasJoined = false;
  };
  struct Version {
    ServiceRef service;
    ParamSet specialized; ///< As `specialize` last left them.
    uint64_t nextToSpecialize = 0;
    /// What has been set for outputs that `specialize` has yet to reach.
    std::multimap<uint64_t, ParamSet> sets;
    std::map<uint64_t, ParamSet> grants;

    ParamSet paramsAsOf(uint64_t ordinal = UINT64_MAX) const;
    void assign(uint64_t firstOrdinal, const ParamSet &values);
  };
  struct Wake {
    std::string service;
    uint64_t from = 0, end = 0;
  };
  struct Switch {
    uint64_t id = 0;
    std::optional<Instant> deadline;
    std::set<int32_t> awaited;
    std::set<uint32_t> awaitedChildren;
    std::string refusal;
    /// A rank is lost, so no later switch will fare better.
    bool isHopeless = false;
    bool hasVoted = false; ///< To the parent.
    uint64_t firstOrdinal = 0, heldFrom = 0;
    int64_t previousStep = -1;

    void holdOffUntil(uint64_t ordinal, int64_t lastStep);
  };

  void addVersion(const ServiceRef &service, uint64_t firstOrdinal);
  void startOver(int32_t ranks);
  void recall(const RunHistory &history, Version &version);
  void extendOffered(int64_t step);
  void replayWhatIsDue();
  /// Some rank is past the newest plan, which must be replaced first.
  bool awaitsReplay() const;
  void beginSwitch(uint64_t id);
  /// Whether everyone has answered who still can in time.
  bool isDecided(Instant now);
  /// Why some rank will never vote, if that is so.
  std::optional<std::string> obstacle() const;
  void commitSwitch();
  void callOffSwitch(const std::string &why, bool mayRetry);
  void wakeWhatIsHeld();
  note::Switched beginNote() const;
  void broadcast(const message::Message &outgoing);
  void carryOut(const note::Change &change, uint64_t firstOrdinal);

  std::string stream;
  Milliseconds timeout;
  TreeRank treeRank;
  PlannerEffects &effects;

  int32_t rankCount = 0;
  std::map<int32_t, Member> members;
  std::vector<int32_t> rankList;
  bool mustCount = false, regroups = false;
  int32_t ranksJoined = 0;
  /// Those that are known to have ended with no goodbye.
  std::set<int32_t> ranksGone;
  std::string closure;
  std::map<PeerId, int32_t> rankOfTap;
  /// Where a rank that has not been seen before starts.
  Member newcomer;
  uint64_t offered = 0;
  int64_t lastOfferedStep = -1, lastWholeStep = -1;
  /// Of the members that have finalized. They cannot vote, so a switch waits
  /// until it is counted.
  int64_t doubtedStep = -1;

  Timeline timeline;
  std::map<ServiceKey, Version> versions;
  bool paramsChanged = false, retries = true;
  PlanEditor editor;
  Replay replay;
  /// At the lead: whole outputs that may be past their plan's last step.
  std::deque<Replay::Output> unreplayed;
  bool hasAskedToInherit = false;
  std::vector<Request> requests;
  std::vector<Wake> wakes;
  uint64_t heldFrom = 0;
  std::optional<Switch> pending;
  uint64_t lastSwitchId = 0;
};

} // namespace ds
