#include "runtime/stager/server/Server.h"

#include "runtime/journal/FolderAnchor.h"
#include "runtime/net/Sockets.h"
#include "runtime/stager/server/ServerImpl.h"
#include "runtime/support/Report.h"
#include "runtime/support/Text.h"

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

} // namespace

Server::Server(const Config &config, const ServerOptions &options, Start start)
    : config(config), options(options), seat(start.seat),
      began(start.history.began), listener(std::move(start.listener)),
      runner(compiler, OutputFolder{config.output}.state()),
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

Status Server::run() {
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
  record(note::StagerReport{kernels.generalKernels(),
                            kernels.specializedKernels(),
                            intake.sharedMemoryBytes(), intake.fabricBytes()});
  return outcome;
}

void Server::takeOver(const RunHistory &history) {
  restarts = history.restarts;
  roll.inherit(history, Clock::now() + 2 * config.tap.timeout);
  protocol.resume(history, blocksLeftByStagers({config.output}, options.run));
  if (seat.isLead()) {
    gate.inherit(history);
    events.resume(history);
  }
  if (history.schedule)
    reschedule(*history.schedule, [](const Status &) {});
}

bool Server::waitForEvents() {
  std::vector<pollfd> interests = peers.interests();
  interests.push_back(mailbox.interest());
  std::ranges::copy((listener ? listener : drainingListener)->interests(),
                    std::back_inserter(interests));
  size_t firstStop = interests.size();
  if (listener && !askedToDrain)
    for (int descriptor : options.stopDescriptors)
      interests.push_back({descriptor, POLLIN, 0});
  pollUntil(
      interests,
      std::min(protocol.retryAt(),
               Clock::now() + std::min(tickInterval, config.tap.timeout / 4)));

  peers.readReady(interests);
  if (listener)
    for (Channel &channel : listener->admit(Clock::now()))
      peers.add(std::move(channel));
  else
    drainingListener->admit(Clock::now());
  return std::any_of(interests.begin() + firstStop, interests.end(),
                     [](const pollfd &each) { return each.revents != 0; });
}

void Server::askAllToDrain() {
  if (!std::exchange(askedToDrain, true))
    tell(0, crew::Drain{});
}

void Server::hear(crew::Message incoming) {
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
  } else if (auto *application = std::get_if<crew::Application>(&incoming)) {
    judge(*application);
  } else if (auto *admission = std::get_if<crew::Admission>(&incoming)) {
    answer(*admission);
  } else if (auto *departure = std::get_if<crew::Departure>(&incoming)) {
    gate.leave(departure->tap, unixMilliseconds());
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

void Server::reschedule(const message::Reschedule &wanted,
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

void Server::judge(const crew::Application &application) {
  bool isGranted = gate.admit(application.tap);
  if (!isGranted && !relaunchedAt) {
    relaunchedAt = Clock::now();
    // Taps that find it wait for the next run, which our supervisor begins.
    if (Status marked =
            writePrivateFile(OutputFolder{config.output}.relaunchMark(), "");
        !marked)
      report(marked.error());
  }
  tell(application.tap.stager, crew::Admission{application.peer, isGranted});
}

void Server::endIfRelaunched(Instant now) {
  if (relaunchedAt &&
      (gate.isOver() || (gate.awaitsSurvivors() &&
                         now > *relaunchedAt + config.tap.timeout / 2)))
    askAllToDrain();
}

void Server::beginDrain() {
  // Ranks that have exited may have left more than one read's worth. One
  // that is still running must not hold up the end.
  peers.readAll(Clock::now() + config.tap.timeout);
  drainingListener = std::exchange(listener, std::nullopt);
  reception.reset();
  protocol.drain();
}

void Server::tapGone(PeerId id, const Peer &peer) {
  const message::Hello &hello = *peer.hello;
  if (!peer.saidGoodbye)
    tell(0, crew::Departure{reportOf(hello)});
  if (peer.saidGoodbye) {
    roll.leave(hello);
  } else if (peer.isAdmitted) {
    protocol.tapLeft(id, /*saidGoodbye=*/false);
    roll.lose(hello,
              Clock::now() + (peer.hasHungUp ? 0 : 2) * config.tap.timeout,
              peer.hasHungUp);
    nextLookAround = {};
  }
  kernels.unsubscribe(id);
  intake.tapLeft(id);
}

void Server::closePeers() {
  peers.removeClosed();
  crew::Attendance now = roll.attendance(peers.hasTaps());
  if (options.stopWhenRanksLeave && listener &&
      now.members() != attendance.members())
    tell(0, attendance = now);
}

void Server::lookAround(Instant now) {
  checkGuardedFolder();
  for (const crew::Fate &fate : roll.investigate(now)) {
    if (fate.kind == crew::Fate::Kind::Died)
      warn("rank " + std::to_string(fate.rank) +
           " has disconnected before ds_finalize");
    if (listener)
      tell(0, fate);
  }
  if (reception && reception->takeRemoteRequest())
    tell(0, crew::Listen{});
  if (reception && !relaunchedAt && reception->allRanksLeft())
    askAllToDrain();
}

void Server::keepTime(Instant now) {
  peers.sendHeartbeats(now, std::bind_front(&Intake::bytesPulledFrom, &intake));
  endIfRelaunched(now);
  if (now >= nextLookAround) {
    nextLookAround = now + lookAroundInterval;
    lookAround(now);
  }
}

void Server::startCompile(Instant now) {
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

Status serve(const Config &config, const ServerOptions &options,
             const Team &team) {
  guardFolder({config.output}, options.run);
  if (options.takesOver)
    if (Status taken =
            team.agree(team.isLead() ? takeOverRun({config.output}, options.run,
                                                   3 * config.tap.timeout)
                                     : Status());
        !taken)
      return taken;
  Lease lease(journalOf({config.output}, options.run, team.ownRank()));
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
