// What the Server*.cpp files share. Others include Server.h.
#pragma once

#include "runtime/stager/group/StagerGroupLink.h"
#include "runtime/stager/metrics/Monitor.h"
#include "runtime/stager/planner/Control.h"
#include "runtime/stager/protocol/KernelManager.h"
#include "runtime/stager/protocol/LaunchGate.h"
#include "runtime/stager/protocol/StagerProtocol.h"
#include "runtime/stager/server/Discovery.h"
#include "runtime/stager/server/Fetcher.h"
#include "runtime/stager/server/Listener.h"
#include "runtime/stager/server/LiveReaders.h"
#include "runtime/stager/server/Membership.h"
#include "runtime/stager/server/Peers.h"
#include "runtime/stager/server/Server.h"
#include "runtime/stager/server/Storage.h"
#include "runtime/stager/server/Takeover.h"
#include "runtime/store/Restart.h"

namespace ds {

/// What a stager must have before it can serve.
struct Start {
  TreeRank treeRank;
  Secret secret;
  RunHistory history;
  PullScheduler scheduler;
  Listener listener;
};

class Server final : StagerEffects {
public:
  Server(const Config &config, const ServerOptions &options, Start start);
  Status run();

private:
  void takeOver(const RunHistory &history);

  // The loop.

  /// Returns whether the stager has been told to stop.
  bool waitForEvents();
  void askAllToDrain();
  void hear(stager_group::Message incoming);
  void reschedule(const message::Reschedule &wanted,
                  const std::function<void(Status)> &then);
  void judge(const stager_group::Application &application);
  void endIfRelaunched(Instant now);
  bool waitsForReaders(Instant now);
  void beginDrain();
  void tapGone(PeerId id, const Peer &peer);
  void closePeers();
  void lookAround(Instant now);
  void keepTime(Instant now);
  void startCompile(Instant now);

  // Messages, in ServerDispatch.cpp.
  Status dispatch(PeerId id, Peer &peer, message::Message &incoming);
  Status greet(PeerId id, Peer &peer, message::Hello &hello);
  note::TapReport reportOf(const message::Hello &hello) const;
  void answer(const stager_group::Admission &admission);
  void openStream(PeerId id, const message::Hello &hello,
                  const message::Open &open);
  void sayFarewell(PeerId id, Peer &peer, note::TapReport &report);
  void setSchedule(PeerId client, const message::Reschedule &wanted);

  // StagerEffects, in ServerEffects.cpp.
  void send(PeerId id, const message::Message &outgoing) override;
  void tell(uint32_t stager, stager_group::Message outgoing) override;
  void warn(const std::string &text) override;
  void disconnect(PeerId tap) override;
  Status recordSwitch(note::Switched switched) override;
  void wantKernels(const ServiceRef &service, ParamSet params) override;
  void measured(StepRecord record) override;
  void record(const note::Note &entry) override;
  void retain(BlockRef block, bool inMemory,
              Then<Expected<BlockRef>> then) override;
  void profile(BlockRef block, std::vector<OwedService> services,
               Then<> then) override;
  void pull(PeerId tap, const Block &block, const message::Location &location,
            Allowed allowed, Then<uint64_t> paused,
            Then<Expected<BlockRef>> then) override;
  void resume(PeerId tap, Allowed allowed) override;
  bool isDivisible(PeerId tap) const override;
  void apply(BlockRef block, std::vector<OwedService> owed,
             Then<Block> then) override;
  void log(BlockRef block, Then<Expected<BlockRef>> then) override;
  void inherit(const std::string &stream, Replay::Output first,
               Then<Inheritance> then) override;
  void outline(ServiceStep own, bool byRank,
               Then<Expected<std::vector<Outline>>> then) override;
  void writeShare(ServiceStep own, WritePlan place,
                  Then<Expected<uint64_t>> then) override;
  void specialize(const OutputId &id, ServiceStep shares, ParamSet latest,
                  Then<ParamSet> then) override;
  void layOut(const OutputId &id, ServiceStep shares,
              std::vector<BlockRef> ownBlocks, std::vector<Outline> outlines,
              bool byRank, Then<Places> then) override;
  void conclude(const OutputId &id, int64_t step, Status written,
                uint64_t ownFileBytes, Then<bool> then) override;
  void closeLog(bool keep) override;

  const Config &config;
  const ServerOptions &options;
  const TreeRank treeRank;
  const note::RunBegan began;
  bool syncsLog = true, askedToDrain = false;
  Status outcome;
  /// The lead's, once it has been asked to drain.
  std::optional<Instant> lastCallForReaders;
  /// Both go once it is draining. Only the lead has the second.
  std::optional<Listener> listener;
  std::optional<Discovery> discovery;
  /// It takes in only readers, and shows `ds run` that the loop is alive.
  std::optional<Listener> drainingListener;
  Instant nextLookAround;
  stager_group::Attendance attendance{treeRank.own};
  Peers peers{{std::bind_front(&Server::dispatch, this),
               [this](const Error &why) { warn(why.message); },
               std::bind_front(&Server::tapGone, this),
               [this](PeerId id) {
                 live.readerGone(id);
                 fetcher.peerClosed(id);
               }}};
  Membership membership{{config.output}, options.run, treeRank.own};
  /// The lead's, and when it first turned a tap away.
  LaunchGate gate{isRestart({config.output}, options.run)};
  std::optional<Instant> relaunchedAt;
  uint32_t restarts = 0;
  bool wantsPhases = false; ///< Though the configuration may not.

  CompileWorker compiler;
  ServiceRunner runner;
  Storage storage;
  KernelManager kernels;
  StagerProtocol protocol;
  Control control{config, protocol, compiler, runner, compiling};

  // Last, so that the threads stop before what they use goes. `specialize` has
  // a thread to itself because taps with `lag` are waiting for it.
  Mailbox mailbox;
  StagerGroupLink group;
  WorkerThread compiling{"ds-compile", mailbox},
      filtering{"ds-filter", mailbox}, specializing{"ds-specialize", mailbox},
      writing{"ds-write", mailbox}, profiling{"ds-profile", mailbox};
  Fetcher fetcher;
  LiveReaders live{config, peers, storage, mailbox, writing};
  Events events{config, protocol, storage, mailbox};
  Monitor monitor{{{config.output},
                   options.run,
                   treeRank,
                   config.staging.memoryBytes,
                   options.takesOver ? ageOfRun(options.run) : Milliseconds()},
                  protocol,
                  group,
                  mailbox};
};

} // namespace ds
