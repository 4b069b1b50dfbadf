// The stager's side of the protocol, as a state machine with no I/O, threads or
// clock of its own. Events change its state; advance() then has the StepDriver
// start the work that has become possible.
//
// Each stager does this for its own ranks, and learns by reductions when a step
// is whole and when all are ready to publish it.
#pragma once

#include "runtime/stager/group/Reductions.h"
#include "runtime/stager/protocol/LiveStream.h"
#include "runtime/stager/protocol/StepDriver.h"
#include "runtime/stager/protocol/StepMeasures.h"

namespace ds {

class StagerProtocol {
public:
  struct Settings {
    uint64_t memoryBytes = 0;
    Milliseconds timeout{};
    TreeRank treeRank;
    uint32_t writers = UINT32_MAX; ///< The most stagers that write at a time.
    Milliseconds rankTimeout{};
    MemoryEffects *memory = nullptr; ///< For steps that wait for readers.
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
    pulls.forecasts.insert_or_assign(tap, std::move(forecast));
  }
  void vote(PeerId tap, const message::Vote &vote);
  void tapLeft(PeerId tap, bool saidGoodbye);
  void request(const std::string &stream, Request wanted) {
    streamNamed(stream).planner.request(std::move(wanted));
  }
  void reschedule(PullScheduler replacement) {
    pulls.scheduler = std::move(replacement);
  }
  /// Has a rank's next raw block profiled, once its step is stored.
  void sample(const std::string &stream, int32_t rank);
  /// No more will be offered: finish what can be, and log the rest.
  void drain() {
    context.draining = true;
    joint.stopShowing();
  }
  /// The lead's, once a step in memory has been read.
  void noteRead(const stager_group::Published &news) { joint.noteRead(news); }

  /// From a stager. A broadcast is passed on, whoever it is for.
  void hear(stager_group::Message incoming);

  void advance(Instant now);
  /// When to advance() again, if no event comes first.
  Instant retryAt() const { return driver.retryAt(); }

  /// After advance(): nothing is under way, and nothing more can be started.
  bool idle() const;
  uint64_t usedBytes() const { return keeper.budget().usedBytes; }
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
  Backlog backlog() const { return measureBacklog(streams, usedBytes()); }
  /// A note for each step file that is still owed.
  std::vector<note::Published> unfinished() const;

private:
  StreamState &streamNamed(const std::string &name);
  /// Null if this stager has no ranks in it.
  HeldStep *findStep(const OutputId &id);
  void admit(StreamState &stream, PeerId tap, message::Offer offered);
  void offerAgain(StreamState &stream, PeerId tap,
                  const message::Offer &offered);
  void noteLost(const Block &block);

  void handle(stager_group::Recount &recount);
  void handle(stager_group::Count &count) { reductions.count(count); }
  void handle(stager_group::MemberCount &memberCount);
  void handle(stager_group::Contribution &report);
  void handle(stager_group::Reached &reached);
  void handle(stager_group::Stall &stall);
  void handle(stager_group::Overdue &overdue);
  void handle(stager_group::RankStatus &rankStatus);
  void handle(stager_group::Specialized &result);
  void handle(stager_group::Published &result);
  void handle(stager_group::Write &order) { joint.write(std::move(order)); }
  void handle(stager_group::Wrote &wrote) { joint.noteWritten(wrote); }

  const note::RunBegan configured;
  const Milliseconds timeout;
  ProtocolContext context;
  BlockKeeper keeper;
  Streams streams;
  PullQueue pulls;
  FailureDetector failures;
  Predecessor predecessor;
  Reductions reductions;
  JointOutputs joint;
  StepDriver driver;
  std::vector<HeldBlock *> justOffered; ///< Since the last advance().
};

} // namespace ds
