#include "runtime/stager/server/Server.h"

#include "runtime/journal/FolderAnchor.h"
#include "runtime/net/Sockets.h"
#include "runtime/stager/server/ServerImpl.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Overloaded.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>

namespace ds {
namespace {

constexpr Milliseconds tickInterval(20);
/// Looking costs a request to a file server, so it is not done at every tick.
constexpr Milliseconds lookAroundInterval(200);
/// At the end, before what they have not read goes to files.
constexpr Milliseconds longestWaitForReaders =
    Followers::gatheringTime + Milliseconds(1000);

/// Damaris's stagers each have a slot of their own; with thousands, that would
/// leave a file system idle.
uint32_t writersAtOnce(const StagingConfig &config, TreeRank treeRank) {
  return config.writers.value_or(
      config.stagers == onePerNode ? (treeRank.count + 3) / 4 : UINT32_MAX);
}

} // namespace

Server::Server(const Config &config, const ServerOptions &options, Start start)
    : config(config), options(options), treeRank(start.treeRank),
      began(start.history.began), listener(std::move(start.listener)),
      runner(compiler, OutputFolder{config.output}.state()),
      storage(config, options.run, treeRank, runner),
      kernels([this](PeerId tap, const auto &ready) { send(tap, ready); }),
      protocol(start.history.began, std::move(start.scheduler),
               {config.staging.memoryBytes, config.tap.timeout, treeRank,
                writersAtOnce(config.staging, treeRank),
                config.staging.rankTimeout, &live},
               *this),
      group(treeRank, mailbox,
            [this](stager_group::Message incoming) {
              hear(std::move(incoming));
            }),
      fetcher(filtering, OutputFolder{config.output}.runFolder(options.run),
              config.staging.memoryBytes) {
  const note::RunBegan &services = start.history.began;
  if (treeRank.isLead())
    discovery.emplace(OutputFolder{config.output},
                      Contact{options.run,
                              copyBytes(start.secret.data(), sizeof(Secret)),
                              std::vector<StagerAddress>(treeRank.count),
                              config.staging.stagers == onePerNode});
  tell(0, stager_group::Address{treeRank.own, listener->address()});
  syncsLog =
      services.sync || std::ranges::any_of(services.services, &Service::sync);
  storage.onPublished = [this](const note::Published &step) {
    mailbox.post([this, step] {
      monitor.note(step);
      live.notePublished(step);
    });
  };
  // Starts the compiler while the application is still starting too.
  for (const Service &service : services.services)
    compiling.post([this, service] { (void)runner.prepare(service); });
  if (options.takesOver)
    takeOver(start.history);
}

Status Server::run() {
  while (!group.allAreAtRest(!listener && protocol.idle())) {
    if (waitForEvents())
      askAllToDrain();
    mailbox.runAll();
    closePeers();
    Instant now = Clock::now();
    protocol.advance(now);
    fetcher.forgetDeparted(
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
  if (treeRank.isLead())
    control.checkPriorities();
  for (const note::Published &owed : protocol.unfinished())
    record(owed);
  record(
      note::StagerReport{kernels.generalKernels(), kernels.specializedKernels(),
                         fetcher.sharedMemoryBytes(), fetcher.fabricBytes()});
  return outcome;
}

void Server::takeOver(const RunHistory &history) {
  restarts = history.restarts;
  membership.inherit(history, Clock::now() + 2 * config.tap.timeout);
  protocol.resume(history, blocksLeftByStagers({config.output}, options.run));
  if (treeRank.isLead()) {
    gate.inherit(history);
    events.resume(history);
    live.takeOver(history);
  }
  if (history.schedule)
    reschedule(*history.schedule, [](const Status &) {});
}

bool Server::waitForEvents() {
  std::vector<pollfd> interests = peers.interests();
  interests.push_back(mailbox.interest());
  appendAll(interests, (listener ? listener : drainingListener)->interests());
  size_t firstStop = interests.size();
  if (listener && !askedToDrain)
    for (int descriptor : options.stopDescriptors)
      interests.push_back({descriptor, POLLIN, 0});
  pollUntil(
      interests,
      std::min(protocol.retryAt(),
               Clock::now() + std::min(tickInterval, config.tap.timeout / 4)));

  peers.readReady(interests);
  for (Channel &channel :
       (listener ? listener : drainingListener)->admit(Clock::now()))
    peers.add(std::move(channel), /*isLate=*/!listener);
  return std::any_of(interests.begin() + firstStop, interests.end(),
                     [](const pollfd &each) { return each.revents != 0; });
}

void Server::askAllToDrain() {
  if (!std::exchange(askedToDrain, true))
    tell(0, stager_group::Drain{});
}

void Server::hear(stager_group::Message incoming) {
  using namespace stager_group;
  if (std::holds_alternative<Drain>(incoming) &&
      (!listener || waitsForReaders(Clock::now())))
    return;
  Overloaded handle{
      [&](Drain &) { beginDrain(); },
      [&](Listen &) {
        if (!listener)
          return;
        if (Status open = listener->listenOnNetwork(""); !open)
          report(open.error());
        tell(0, Address{treeRank.own, listener->address()});
      },
      [&](Address &given) {
        if (Status written = discovery ? discovery->note(given) : Status();
            !written) {
          outcome = written;
          askAllToDrain();
        }
      },
      [&](Attendance &theirs) {
        if (!discovery)
          return;
        discovery->note(theirs);
        nextLookAround = {};
      },
      [&](Application &application) { judge(application); },
      [&](Warning &warning) { warn(warning.text); },
      [&](Admission &admission) { answer(admission); },
      [&](Departure &gone) { gate.leave(gone.tap, unixMilliseconds()); },
      [&](SeenLayout &seen) { control.noteLayout(seen.stream, seen.layout); },
      [&](StagerMetrics &figures) { monitor.note(std::move(figures)); },
      [&](message::Signal &signal) { events.fromRank(signal); },
      [&](message::Reschedule &wanted) {
        if (!treeRank.isLead())
          reschedule(wanted, [](const Status &) {});
      },
      [](auto &) {}};
  std::visit(handle, incoming);
  bool isMemberCount = std::holds_alternative<MemberCount>(incoming);
  protocol.hear(std::move(incoming));
  if (isMemberCount)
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

void Server::judge(const stager_group::Application &application) {
  bool isGranted = gate.admit(application.tap);
  if (!isGranted && !relaunchedAt) {
    relaunchedAt = Clock::now();
    // Taps that find it wait for the next run, which our supervisor begins.
    if (Status marked =
            writePrivateFile(OutputFolder{config.output}.relaunchMark(), "");
        !marked)
      report(marked.error());
  }
  tell(application.tap.stager,
       stager_group::Admission{application.peer, isGranted});
}

void Server::endIfRelaunched(Instant now) {
  if (relaunchedAt &&
      (gate.isOver() || (gate.awaitsSurvivors() &&
                         now > *relaunchedAt + config.tap.timeout / 2)))
    askAllToDrain();
}

/// The application has ended, so this holds up only `ds run`, unless it has
/// been launched again.
bool Server::waitsForReaders(Instant now) {
  if (!treeRank.isLead())
    return false;
  lastCallForReaders = lastCallForReaders.value_or(now + longestWaitForReaders);
  // A rank can end while its blocks wait in a log for those of others.
  return live.beginEnding(/*areStepsComing=*/!protocol.unfinished().empty()) &&
         now < *lastCallForReaders && !relaunchedAt;
}

void Server::beginDrain() {
  // Ranks that have exited may have left more than one read's worth. One
  // that is still running must not hold up the end.
  peers.readAll(Clock::now() + config.tap.timeout);
  drainingListener = std::exchange(listener, std::nullopt);
  discovery.reset();
  for (const stager_group::Published &news : live.end())
    protocol.noteRead(news);
  protocol.drain();
}

void Server::tapGone(PeerId id, const Peer &peer) {
  const message::Hello &hello = *peer.hello;
  if (!peer.saidGoodbye)
    tell(0, stager_group::Departure{reportOf(hello)});
  if (peer.saidGoodbye) {
    membership.leave(hello);
  } else if (peer.isAdmitted) {
    protocol.tapLeft(id, /*saidGoodbye=*/false);
    membership.lose(
        hello, Clock::now() + (peer.hasHungUp ? 0 : 2) * config.tap.timeout,
        peer.hasHungUp);
    nextLookAround = {};
  }
  live.giveBack(id);
  kernels.unsubscribe(id);
  fetcher.tapLeft(id);
}

void Server::closePeers() {
  peers.removeClosed();
  stager_group::Attendance now = membership.attendance(peers.hasTaps());
  if (options.stopWhenRanksLeave && listener &&
      now.members() != attendance.members())
    tell(0, attendance = now);
}

void Server::lookAround(Instant now) {
  checkGuardedFolder();
  for (const stager_group::RankStatus &rankStatus :
       membership.investigate(now)) {
    if (rankStatus.kind == stager_group::RankStatus::Kind::Died)
      warn("rank " + std::to_string(rankStatus.rank) +
           " has disconnected before ds_finalize");
    if (listener)
      tell(0, rankStatus);
  }
  if (discovery && discovery->takeRemoteRequest())
    tell(0, stager_group::Listen{});
  if (discovery && !relaunchedAt && discovery->allRanksLeft())
    askAllToDrain();
}

void Server::keepTime(Instant now) {
  peers.sendHeartbeats(now,
                       std::bind_front(&Fetcher::bytesPulledFrom, &fetcher));
  endIfRelaunched(now);
  for (const stager_group::Published &news : live.advance(now))
    protocol.noteRead(news);
  if (lastCallForReaders && listener && !waitsForReaders(now))
    tell(0, stager_group::Drain{});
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
                               job->folded, job->tunings);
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

} // namespace ds
