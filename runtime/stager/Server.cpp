#include "runtime/stager/Server.h"

#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/net/Sockets.h"
#include "runtime/stager/Control.h"
#include "runtime/stager/CrewLink.h"
#include "runtime/stager/Intake.h"
#include "runtime/stager/KernelManager.h"
#include "runtime/stager/Monitor.h"
#include "runtime/stager/Peers.h"
#include "runtime/stager/Reception.h"
#include "runtime/stager/Roll.h"
#include "runtime/stager/StagerProtocol.h"
#include "runtime/stager/Start.h"
#include "runtime/stager/Storage.h"
#include "runtime/stager/Takeover.h"
#include "runtime/store/StepShare.h"

#include <algorithm>
#include <cstring>

namespace ds {
namespace {

constexpr Milliseconds tickInterval(20);
/// Looking costs a request to a file server, so it is not done at every tick.
constexpr Milliseconds lookAroundInterval(200);

/// Damaris's stagers each have a slot of their own; with thousands, that would
/// leave a file system idle.
uint32_t writersAtOnce(const StagingConfig &config, Seat seat) {
  return config.writers.value_or(
      config.stagers == onePerNode ? (seat.count + 3) / 4 : UINT32_MAX);
}

class Server final : StagerEffects {
public:
  Server(const Config &config, const ServerOptions &options, Start start)
      : config(config), options(options), seat(start.seat),
        listener(std::move(start.listener)),
        runner(compiler, {config.output}, options.run),
        storage(config, options.run, seat, runner),
        kernels([this](PeerId tap, const auto &ready) { send(tap, ready); }),
        protocol(start.history.began, std::move(start.scheduler),
                 {config.staging.memoryBytes, config.tap.timeout, seat,
                  writersAtOnce(config.staging, seat),
                  config.staging.rankTimeout},
                 *this),
        crew(seat, mailbox,
             [this](crew::Message incoming) { hear(std::move(incoming)); }),
        intake(filtering, OutputFolder{config.output}.runFolder(options.run),
               config.staging.memoryBytes) {
    const note::RunBegan &services = start.history.began;
    if (seat.isLead())
      reception.emplace(OutputFolder{config.output},
                        Contact{options.run,
                                copyBytes(start.secret.data(), sizeof(Secret)),
                                std::vector<StagerAddress>(seat.count),
                                config.staging.stagers == onePerNode});
    tell(0, crew::Address{seat.own, listener->address()});
    syncsLog =
        services.sync || std::ranges::any_of(services.services, &Service::sync);
    storage.onPublished = [this](const note::Published &step) {
      mailbox.post([this, step] { monitor.note(step); });
    };
    // Starts the compiler while the application is still starting too.
    for (const Service &service : services.services)
      compiling.post([this, service] { (void)runner.prepare(service); });
    if (options.takesOver)
      takeOver(start.history);
  }

  Status run() {
    while (!crew.allAreAtRest(!listener && protocol.idle())) {
      if (waitForEvents())
        askAllToDrain();
      mailbox.runAll();
      closePeers();
      Instant now = Clock::now();
      protocol.advance(now);
      intake.forgetDeparted(
          [this](PeerId tap) { return protocol.hasOffersFrom(tap); });
      startCompile(now);
      keepTime(now);
      monitor.keepTime(now, !listener && protocol.idle());
    }
    // A kernel that no tap is left to take must not hold up the end.
    compiler.abandon();
    drainingListener.reset();
    lookAround(Clock::now());
    monitor.writeLastLine();
    if (seat.isLead())
      control.checkPriorities();
    for (const note::Published &owed : protocol.unfinished())
      record(owed);
    record(note::StagerReport{
        kernels.generalKernels(), kernels.specializedKernels(),
        intake.sharedMemoryBytes(), intake.fabricBytes()});
    return outcome;
  }

private:
  void takeOver(const RunHistory &history) {
    restarts = history.restarts;
    roll.inherit(history, Clock::now() + 2 * config.tap.timeout);
    protocol.resume(history, blocksLeftByStagers({config.output}, options.run));
    if (seat.isLead())
      events.resume(history);
    if (history.schedule)
      reschedule(*history.schedule, [](const Status &) {});
  }

  // The loop.

  /// Returns whether the stager has been told to stop.
  bool waitForEvents() {
    std::vector<pollfd> interests = peers.interests();
    interests.push_back(mailbox.interest());
    std::ranges::copy((listener ? listener : drainingListener)->interests(),
                      std::back_inserter(interests));
    size_t firstStop = interests.size();
    if (listener && !askedToDrain)
      for (int descriptor : options.stopDescriptors)
        interests.push_back({descriptor, POLLIN, 0});
    pollUntil(interests,
              std::min(protocol.retryAt(),
                       Clock::now() +
                           std::min(tickInterval, config.tap.timeout / 4)));

    peers.readReady(interests);
    if (listener)
      for (Channel &channel : listener->admit(Clock::now()))
        peers.add(std::move(channel));
    else
      drainingListener->admit(Clock::now());
    return std::any_of(interests.begin() + firstStop, interests.end(),
                       [](const pollfd &each) { return each.revents != 0; });
  }

  void askAllToDrain() {
    if (!std::exchange(askedToDrain, true))
      tell(0, crew::Drain{});
  }

  void hear(crew::Message incoming) {
    if (std::holds_alternative<crew::Drain>(incoming)) {
      if (!listener)
        return;
      beginDrain();
    } else if (std::holds_alternative<crew::Listen>(incoming) && listener) {
      if (Status open = listener->listenOnNetwork(""); !open)
        report(open.error());
      tell(0, crew::Address{seat.own, listener->address()});
    } else if (auto *given = std::get_if<crew::Address>(&incoming);
               given && reception) {
      if (Status written = reception->note(std::move(*given)); !written) {
        outcome = written;
        askAllToDrain();
      }
    } else if (auto *attendance = std::get_if<crew::Attendance>(&incoming);
               attendance && reception) {
      reception->note(*attendance);
      nextLookAround = {};
    } else if (auto *seen = std::get_if<crew::SeenLayout>(&incoming)) {
      control.noteLayout(seen->stream, seen->layout);
    } else if (auto *figures = std::get_if<Figures>(&incoming)) {
      return monitor.note(std::move(*figures));
    } else if (auto *signal = std::get_if<message::Signal>(&incoming)) {
      events.fromRank(*signal);
    } else if (auto *wanted = std::get_if<message::Reschedule>(&incoming);
               wanted && !seat.isLead()) {
      reschedule(*wanted, [](const Status &) {});
    }
    bool isCensus = std::holds_alternative<crew::Census>(incoming);
    protocol.hear(std::move(incoming));
    if (isCensus)
      events.catchUp();
  }

  void reschedule(const message::Reschedule &wanted,
                  const std::function<void(Status)> &then) {
    control.makeScheduler(wanted, [=, this](Expected<Control::Scheduler> made) {
      if (!made)
        return then(made.error());
      protocol.reschedule(std::move(*made->stack));
      wantsPhases |= made->usesPhases;
      if (made->usesPhases)
        peers.sendToTaps(message::WantPhases{});
      then({});
    });
  }

  void beginDrain() {
    // Ranks that have exited may have left more than one read's worth. One
    // that is still running must not hold up the end.
    peers.readAll(Clock::now() + config.tap.timeout);
    drainingListener = std::exchange(listener, std::nullopt);
    reception.reset();
    protocol.drain();
  }

  void tapGone(PeerId id, const Peer &peer) {
    const message::Hello &hello = *peer.hello;
    if (peer.saidGoodbye) {
      roll.leave(hello);
    } else {
      protocol.tapLeft(id, /*saidGoodbye=*/false);
      roll.lose(hello,
                Clock::now() + (peer.hasHungUp ? 0 : 2) * config.tap.timeout,
                peer.hasHungUp);
      nextLookAround = {};
    }
    kernels.unsubscribe(id);
    intake.tapLeft(id);
  }

  void closePeers() {
    peers.removeClosed();
    crew::Attendance now = roll.attendance(peers.hasTaps());
    if (options.stopWhenRanksLeave && listener &&
        now.members() != attendance.members())
      tell(0, attendance = now);
  }

  void lookAround(Instant now) {
    for (const crew::Fate &fate : roll.investigate(now)) {
      if (fate.kind == crew::Fate::Kind::Died)
        warn("rank " + std::to_string(fate.rank) +
             " has disconnected before ds_finalize");
      if (listener)
        tell(0, fate);
    }
    if (reception && reception->takeRemoteRequest())
      tell(0, crew::Listen{});
    if (reception && reception->allRanksLeft())
      askAllToDrain();
  }

  void keepTime(Instant now) {
    peers.sendHeartbeats(now);
    if (now >= nextLookAround) {
      nextLookAround = now + lookAroundInterval;
      lookAround(now);
    }
  }

  void startCompile(Instant now) {
    if (std::optional<KernelManager::Job> job =
            listener ? kernels.nextJob(now) : std::nullopt)
      compiling.run(
          [this, job] {
            return compiler.fuse(job->services, job->layout, job->target,
                                 job->folded, job->patterns);
          },
          [this, job](FusedKernel kernel) {
            // A mistake in an operator is reported once a block meets it.
            for (const auto &[service, failure] : kernel.failures)
              if (!failure.located)
                runner.complain(service.name,
                                {"ds: warning: a tap leaves " +
                                     quote(service.name) +
                                     " to the stager: " + failure.message,
                                 /*located=*/true});
            kernels.compiled(*job, std::move(kernel), Clock::now());
          });
  }

  // Messages.

  Status dispatch(PeerId id, Peer &peer, message::Message &incoming) {
    bool opensConnection = std::visit(
        []<class Message>(const Message &) {
          return crew::isOneOf<Message, message::Hello, message::Probe,
                               message::Push, Amendment, message::Reschedule,
                               message::WantStatus>;
        },
        incoming);
    if (opensConnection == peer.hello.has_value() &&
        !std::holds_alternative<message::Signal>(incoming))
      return Error{"a message came out of turn"};
    return std::visit([&](auto &held) { return this->handle(id, peer, held); },
                      incoming);
  }

  Status handle(PeerId id, Peer &peer, message::Hello &hello) {
    if (Status added = intake.addTap(
            id, hello, localAddress(peer.channel.descriptor()).address,
            peer.channel.takeAttached());
        !added)
      return added;
    peers.dropTapOf(hello.writer);
    if (roll.arrive(hello))
      tell(0, crew::Fate{hello.rank, crew::Fate::Kind::Returned});
    record(note::TapReport{.rank = hello.rank,
                           .writer = hello.writer,
                           .launch = hello.launch,
                           .stager = seat.own,
                           .restarts = restarts,
                           .ranks = hello.ranks});
    peer.hello = std::move(hello);
    if (wantsPhases)
      send(id, message::WantPhases{});
    return {};
  }

  Status handle(PeerId id, Peer &peer, message::Open &open) {

    if (protocol.isRegrouping(open.stream) &&
        (!open.progress || open.progress->beganAlone) &&
        roll.followsUnfinishedWork(*peer.hello))
      send(id, message::Opened{
                   .stream = open.stream,
                   .refusal =
                       "an earlier program's steps are in logs, so this one's "
                       "will be too, until all are recovered at the end",
                   .mustLog = true});
    else
      protocol.open(id, peer.hello->rank, peer.hello->ranks, open);
    events.catchUp();
    return {};
  }

  Status handle(PeerId id, Peer &peer, message::WantKernel &request) {
    kernels.subscribe(id, peer.hello->target, request);
    if (control.noteLayout(request.stream, request.layout) && !seat.isLead())
      tell(0, crew::SeenLayout{request.stream, request.layout});
    return {};
  }

  Status handle(PeerId id, Peer &peer, message::Offer &offer) {
    Status restored = peer.schemas.restore(offer);
    if (restored) {
      kernels.observe(id, offer.block);
      protocol.offer(id, std::move(offer));
    }
    return restored;
  }

  Status handle(PeerId id, Peer &, message::Waiting &) {
    protocol.waiting(id);
    return {};
  }

  Status handle(PeerId id, Peer &, message::Phases &phases) {
    protocol.notePhases(id, {std::move(phases.rhythm), Clock::now()});
    return {};
  }

  Status handle(PeerId id, Peer &, message::Promise &promise) {
    protocol.promise(id, promise);
    return {};
  }

  Status handle(PeerId id, Peer &peer, message::Goodbye &goodbye) {
    peer.saidGoodbye = true;
    // Now and not when it closes: the rank's next program may be quicker.
    protocol.tapLeft(id, /*saidGoodbye=*/true);
    goodbye.report.stager = seat.own;
    goodbye.report.ranks = peer.hello->ranks;
    if (storage.record(goodbye.report))
      send(id, message::Farewell{});
    else
      peer.closing = true;
    return {};
  }

  Done answerTo(PeerId client) {
    return [this, client](message::Verdict verdict) {
      send(client, std::move(verdict));
    };
  }

  Status handle(PeerId id, Peer &, message::Push &push) {
    control.push(push, answerTo(id));
    return {};
  }

  Status handle(PeerId id, Peer &, Amendment &amendment) {
    control.amend(amendment, answerTo(id));
    return {};
  }

  Status handle(PeerId id, Peer &, message::Reschedule &wanted) {
    reschedule(wanted, [=, this](const Status &made) {
      if (!made)
        return send(id, message::Verdict{made.error().render("ds")});
      std::string text = "schedule = " + join(wanted.policies);
      tell(0, wanted);
      record(wanted);
      record(note::Happened{.text = text, .unixMs = unixMilliseconds()});
      send(id, message::Verdict{.effects = {text + ", from the next pull"}});
    });
    return {};
  }

  Status handle(PeerId id, Peer &peer, message::Signal &signal) {
    if (!peer.hello)
      events.fromCommand(signal, answerTo(id));
    else if (seat.isLead())
      events.fromRank(signal);
    else
      tell(0, signal);
    return {};
  }

  Status handle(PeerId id, Peer &peer, message::Probe &probe) {
    intake.probe(id, probe, localAddress(peer.channel.descriptor()).address,
                 [this, id](const auto &reply) { send(id, reply); });
    return {};
  }

  Status handle(PeerId id, Peer &, message::WantStatus &) {
    send(id, message::StatusReply{monitor.answer()});
    return {};
  }

  Status handle(PeerId, Peer &, auto &) {
    return Error{"a message came that only a stager sends"};
  }

  // StagerEffects.

  void send(PeerId id, const message::Message &outgoing) override {
    peers.send(id, outgoing);
  }

  void tell(uint32_t stager, crew::Message outgoing) override {
    crew.tell(stager, std::move(outgoing));
  }

  void warn(const std::string &text) override {
    runner.complain("", {"ds: warning: " + text, /*located=*/true});
  }

  void disconnect(PeerId tap) override { peers.disconnect(tap); }

  Status recordSwitch(note::Switched switched) override {
    switched.unixMs = unixMilliseconds();
    return storage.record(switched, /*sync=*/!switched.changes.empty());
  }

  void wantKernels(const ServiceRef &service, ParamSet params) override {
    kernels.want(service, std::move(params));
  }

  void measured(StepRecord record) override {
    monitor.note(record);
    if (seat.isLead() && listener)
      mailbox.post(
          [this, record = std::move(record)] { control.observe(record); });
  }

  void record(const note::Note &entry) override { (void)storage.record(entry); }

  void retain(const BlockId &id, BlockRef block, bool inMemory) override {
    filtering.run([this, block = std::move(block),
                   inMemory] { return storage.retain(*block, inMemory); },
                  [this, id](Expected<BlockRef> copy) {
                    protocol.retained(id, std::move(copy));
                  });
  }

  void profile(const BlockId &id, BlockRef block,
               std::vector<OwedService> services) override {
    // Its outputs are held whole, and on top of `memory`.
    if (block->raw()->sizeBytes() > config.staging.memoryBytes / 4)
      services.clear();
    profiling.run(
        [this, block = std::move(block), services = std::move(services)] {
          return profileBlock(runner, *block, services);
        },
        [this, id](Profile taken) {
          control.noteProfile(id.stream, std::move(taken));
          protocol.profiled(id);
        });
  }

  void pull(const BlockId &id, PeerId tap, const Block &block,
            const message::Location &location, Allowed allowed) override {
    auto paused = [this, id](uint64_t landedBytes) {
      mailbox.post([=, this] { protocol.paused(id, landedBytes); });
    };
    intake.pull(tap, block, location,
                {allowed.pull, allowed.totalBytes, paused},
                [this, id](Expected<BlockRef> pulled) {
                  protocol.pulled(id, std::move(pulled));
                });
  }

  void resume(PeerId tap, Allowed allowed) override {
    intake.allow(tap, allowed.pull, allowed.totalBytes);
  }

  bool isDivisible(PeerId tap) const override { return intake.usesFabric(tap); }

  void apply(const BlockId &id, BlockRef block,
             std::vector<OwedService> owed) override {
    filtering.run(
        [this, block = std::move(block), owed = std::move(owed)] {
          return runner.apply(*block, owed);
        },
        [this, id](Block done) { protocol.applied(id, std::move(done)); });
  }

  void log(const BlockId &id, BlockRef block) override {
    writing.run([this, block = std::move(
                           block)] { return storage.log(*block, syncsLog); },
                [this, id](Expected<BlockRef> copy) {
                  protocol.logged(id, std::move(copy));
                });
  }

  void specialize(const OutputId &id, ServiceStep step,
                  ParamSet latest) override {
    specializeJointly(id, std::move(step), std::move(latest),
                      [this, id](ParamSet params) {
                        protocol.specialized(id, std::move(params));
                      });
  }

  void publish(const OutputId &id, ServiceStep step) override {
    writing.run(
        [this, step = std::move(step)] { return storage.publish(step); },
        [this, id](bool succeeded) { protocol.published(id, succeeded); });
  }

  void outline(ServiceStep own, bool byRank,
               Then<Expected<std::vector<Outline>>> then) override {
    filtering.run([this, own = std::move(own),
                   byRank] { return outlineShare(own, seat.own, byRank); },
                  std::move(then));
  }

  void writeShare(ServiceStep own, SharePlace place,
                  Then<Expected<uint64_t>> then) override {
    writing.run(
        [this, own = std::move(own), place = std::move(place)] {
          return storage.writeShare(own, place);
        },
        std::move(then));
  }

  void specializeJointly(const OutputId &id, ServiceStep shares,
                         ParamSet latest, Then<ParamSet> then) override {
    int64_t step = shares.step;
    specializing.run(
        [this, id, shares = std::move(shares), latest = std::move(latest)] {
          return storage.specialize(id, shares, latest);
        },
        [this, id, step, then = std::move(then)](Specialization result) {
          for (const std::string &event : result.signals)
            events.fromService(event, id, step);
          then(std::move(result.params));
        });
  }

  void layOut(const OutputId &id, ServiceStep shares,
              std::vector<Outline> outlines, bool byRank,
              Then<Places> then) override {
    writing.run(
        [=, this, shares = std::move(shares),
         outlines = std::move(outlines)]() mutable {
          return storage.layOut(id, shares, std::move(outlines), byRank);
        },
        std::move(then));
  }

  void conclude(const OutputId &id, int64_t step, Status written,
                uint64_t ownFileBytes, Then<bool> then) override {
    writing.run(
        [=, this] { return storage.conclude(id, step, written, ownFileBytes); },
        std::move(then));
  }

  void closeLog(bool keep) override {
    writing.post([this, keep] { storage.closeLog(keep); });
  }

  const Config &config;
  const ServerOptions &options;
  const Seat seat;
  bool syncsLog = true, askedToDrain = false;
  Status outcome;
  /// Both go once it is draining. Only the lead has the second.
  std::optional<Listener> listener;
  std::optional<Reception> reception;
  /// It takes no one in, but shows `ds run` that the loop is alive.
  std::optional<Listener> drainingListener;
  Instant nextLookAround;
  crew::Attendance attendance{seat.own};
  Peers peers{{std::bind_front(&Server::dispatch, this),
               [this](const Error &why) { warn(why.message); },
               std::bind_front(&Server::tapGone, this)}};
  Roll roll{{config.output}, options.run, seat.own};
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
  CrewLink crew;
  Executor compiling{"ds-compile", mailbox}, filtering{"ds-filter", mailbox},
      specializing{"ds-specialize", mailbox}, writing{"ds-write", mailbox},
      profiling{"ds-profile", mailbox};
  Intake intake;
  Events events{config, protocol, storage, mailbox};
  Monitor monitor{{{config.output},
                   options.run,
                   seat,
                   config.staging.memoryBytes,
                   options.takesOver ? ageOfRun(options.run) : Milliseconds()},
                  protocol,
                  crew,
                  mailbox};
};

} // namespace

Status serve(const Config &config, const ServerOptions &options,
             const Team &team) {
  if (options.takesOver)
    if (Status taken =
            team.agree(team.isLead() ? takeOverRun({config.output}, options.run,
                                                   3 * config.tap.timeout)
                                     : Status());
        !taken)
      return taken;
  Secret secret = randomSecret();
  Bytes leads = team.fromLead(copyBytes(secret.data(), sizeof(secret)));
  std::memcpy(secret.data(), leads.data(), sizeof(secret));
  Expected<Start> start =
      prepareToServe(config, options.run,
                     {uint32_t(team.ownRank()), uint32_t(team.size())}, secret);
  if (Status ready = team.agree(start ? Status() : start.error()); !ready)
    return ready;
  Status served = Server(config, options, std::move(*start)).run();
  return team.agree(served);
}

} // namespace ds
