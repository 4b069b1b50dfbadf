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
#include "runtime/stager/server/Membership.h"
#include "runtime/stager/server/Peers.h"
#include "runtime/stager/server/Server.h"
#include "runtime/stager/server/Start.h"
#include "runtime/stager/server/Storage.h"
#include "runtime/stager/server/Takeover.h"
#include "runtime/store/Restart.h"

namespace ds {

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
  void beginDrain();
  void tapGone(PeerId id, const Peer &peer);
  void closePeers();
  void lookAround(Instant now);
  void keepTime(Instant now);
  void startCompile(Instant now);

  // Messages, in ServerDispatch.cpp.
  Status dispatch(PeerId id, Peer &peer, message::Message &incoming);
  Status handle(PeerId id, Peer &peer, message::Hello &hello);
  note::TapReport reportOf(const message::Hello &hello) const;
  void answer(const stager_group::Admission &admission);
  Status handle(PeerId id, Peer &peer, message::Open &open);
  Status handle(PeerId id, Peer &peer, message::WantKernel &request);
  Status handle(PeerId id, Peer &peer, message::Offer &offer);
  Status handle(PeerId id, Peer &, message::Waiting &);
  Status handle(PeerId id, Peer &, message::Phases &phases);
  Status handle(PeerId id, Peer &, message::Vote &vote);
  Status handle(PeerId id, Peer &peer, message::Goodbye &goodbye);
  Done answerTo(PeerId client);
  Status handle(PeerId id, Peer &, message::Push &push);
  Status handle(PeerId id, Peer &, Reconfiguration &reconfiguration);
  Status handle(PeerId id, Peer &, message::Reschedule &wanted);
  Status handle(PeerId id, Peer &peer, message::Signal &signal);
  Status handle(PeerId id, Peer &peer, message::Probe &probe);
  Status handle(PeerId id, Peer &, message::WantStatus &);
  /// Any other message.
  Status handle(PeerId, Peer &, auto &);

  // StagerEffects, in ServerEffects.cpp.
  void send(PeerId id, const message::Message &outgoing) override;
  void tell(uint32_t stager, stager_group::Message outgoing) override;
  void warn(const std::string &text) override;
  void disconnect(PeerId tap) override;
  Status recordSwitch(note::Switched switched) override;
  void wantKernels(const ServiceRef &service, ParamSet params) override;
  void measured(StepRecord record) override;
  void record(const note::Note &entry) override;
  void retain(const BlockId &id, BlockRef block, bool inMemory) override;
  void profile(const BlockId &id, BlockRef block,
               std::vector<OwedService> services) override;
  void pull(const BlockId &id, PeerId tap, const Block &block,
            const message::Location &location, Allowed allowed) override;
  void resume(PeerId tap, Allowed allowed) override;
  bool isDivisible(PeerId tap) const override;
  void apply(const BlockId &id, BlockRef block,
             std::vector<OwedService> owed) override;
  void log(const BlockId &id, BlockRef block) override;
  void inherit(const std::string &stream, Replay::Output first) override;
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
  /// Both go once it is draining. Only the lead has the second.
  std::optional<Listener> listener;
  std::optional<Discovery> discovery;
  /// It takes no one in, but shows `ds run` that the loop is alive.
  std::optional<Listener> drainingListener;
  Instant nextLookAround;
  stager_group::Attendance attendance{treeRank.own};
  Peers peers{{std::bind_front(&Server::dispatch, this),
               [this](const Error &why) { warn(why.message); },
               std::bind_front(&Server::tapGone, this)}};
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
  Control control{config, protocol, {compiler, runner, compiling}};

  // Last, so that the threads stop before what they use goes. `specialize` has
  // a thread to itself because taps with `lag` are waiting for it.
  Mailbox mailbox;
  StagerGroupLink group;
  WorkerThread compiling{"ds-compile", mailbox},
      filtering{"ds-filter", mailbox}, specializing{"ds-specialize", mailbox},
      writing{"ds-write", mailbox}, profiling{"ds-profile", mailbox};
  Fetcher fetcher;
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
