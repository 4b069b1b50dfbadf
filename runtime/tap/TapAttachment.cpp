// The part of Tap that takes up with a stager.

#include "runtime/journal/Launches.h"
#include "runtime/support/Warnings.h"
#include "runtime/tap/Tap.h"

#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

using Verdict = ContactWatch::Verdict;

/// A stager that keeps ending the link before it has taken a block is left
/// alone.
constexpr uint64_t maxFruitlessLinks = 4;

/// A mark that a killed job has left grows too old to wait for.
bool isRelaunching(const OutputFolder &output, Milliseconds timeout) {
  struct stat status{};
  return stat(output.relaunchMark().c_str(), &status) == 0 &&
         unixMilliseconds() <= 1000 * (status.st_mtime + 1) + timeout.count();
}

} // namespace

Expected<Tap::Link> Tap::startLink(Expected<StagerConnection> connection,
                                   bool isLate) {
  if (!connection)
    return connection.error();
  StagerLink::Owner owner{*log, [this] { watch.begin(); }};
  if (!isLate)
    owner.onAdmitted = std::bind_front(&Tap::enterRun, this);
  return StagerLink::start(std::move(*connection), config,
                           {.rank = rank,
                            .ranks = ranks,
                            .writer = writer,
                            .launch = launchChecksum(configured),
                            .origin = configured.origin,
                            .job = isLate && run.empty() ? configured.job : ""},
                           std::move(owner));
}

Status Tap::enterRun(const std::string &name) {
  Status moved = run.empty() ? log->join(name) : Status();
  if (moved)
    run = name;
  return moved;
}

Expected<Tap::Link> Tap::joinRun(ContactWatch::Stamp &tried) {
  Instant deadline = Clock::now() + config.tap.timeout;
  for (;;) {
    tried = ContactWatch::stampOf(output.contact());
    Expected<Link> started = startLink(
        connectToStager(output, config.tap.timeout, {rank, ranks}), false);
    if (started)
      return started;
    auto isNew = [&] {
      ContactWatch::Stamp found = ContactWatch::stampOf(output.contact());
      return found != tried && found != ContactWatch::Stamp();
    };
    // Each look is a request to a file server.
    while (!isNew() && Clock::now() < deadline &&
           isRelaunching(output, config.tap.timeout))
      pollUntil({}, Clock::now() + Milliseconds(10 + ranks / 10));
    if (!isNew() || Clock::now() >= deadline)
      return started;
  }
}

void Tap::adopt(Link started) {
  if (link)
    logged += link->blocksLogged();
  link = std::move(started);
  ++linksMade;
  if (config.staging.usesPhases())
    link->reportPhases();
  for (message::Signal &signal : std::exchange(unheardSignals, {}))
    link->signal(std::move(signal));
  relinked.notify_all();
}

Verdict Tap::stayWithLog(const std::string &why, Verdict verdict) {
  if (std::exchange(lastComplaint, why) != why)
    warn("rank " + std::to_string(rank) + " goes on with its log: " + why);
  return verdict;
}

Verdict Tap::attach(bool isRetry) {
  // Only this thread changes the link.
  if (link && link->attached())
    return Verdict::Attached;
  if (log->hasLostItsFolder())
    return Verdict::GiveUp;
  if (!isRetry)
    fruitlessLinks = 0;
  Expected<StagerConnection> connection =
      connectToStager(output, config.tap.timeout, {rank, ranks});
  if (!connection)
    return link ? Verdict::TryAgain
                : stayWithLog(connection.error().message,
                              run.empty() ? Verdict::TryNext
                                          : Verdict::TryAgain);
  std::string joined = connection->run;
  if (!run.empty() && joined != run)
    return stayWithLog("the stager belongs to another run", Verdict::TryNext);
  uint64_t fruitless =
      link && link->blocksReleased() > 0 ? 0 : fruitlessLinks + 1;
  if (fruitless > maxFruitlessLinks)
    return stayWithLog("the stager takes none of its blocks", Verdict::TryNext);

  std::unique_lock lock(attachment);
  if (link && !link->flush())
    return Verdict::TryAgain;
  if (log->hasRescued())
    return stayWithLog("no stager can read the blocks that it has rescued",
                       Verdict::GiveUp);
  Instant answerDue = Clock::now() + config.tap.timeout;
  Expected<Link> started = startLink(std::move(connection), /*isLate=*/true);
  // A stager that was only slow has not refused.
  if (!started)
    return stayWithLog(started.error().message, Clock::now() >= answerDue
                                                    ? Verdict::TryAgain
                                                    : Verdict::TryNext);
  fruitlessLinks = fruitless;
  if (Verdict verdict = catchUp(**started, joined);
      verdict != Verdict::Attached)
    return verdict;
  if (link)
    printDiagnostic("ds: note: rank " + std::to_string(rank) +
                    " has a stager again");
  else if (rank == 0)
    printDiagnostic(
        "ds: note: rank 0 has found a stager, which takes over its log");
  adopt(std::move(*started));
  return Verdict::Attached;
}

Verdict Tap::catchUp(StagerLink &fresh, const std::string &joined) {
  std::map<std::string, int64_t> wanted;
  for (auto &[stream, resendQueue] : resendQueues) {
    if (link)
      resendQueue.noteSkipped(link->skippedOutputs(stream));
    std::optional<message::Opened> answer =
        fresh.open(stream, resendQueue.progress());
    if (!answer)
      return Verdict::TryAgain;
    if (!answer->refusal.empty())
      return stayWithLog(answer->refusal, Verdict::TryNext);
    wanted[stream] = answer->lastStep;
    if (link)
      fresh.recallLayouts(stream, resendQueue.progress().lastStep, *link);
  }
  Status ready = enterRun(joined);
  if (ready && !fresh.sameHost())
    ready = log->flush(/*sync=*/true);
  Expected<LogContents> contents = !ready ? ready.error()
                                   : access(log->path().c_str(), F_OK) == 0
                                       ? scanLog(log->path(), Detail::Outline)
                                       : LogContents();
  if (!contents)
    return stayWithLog(contents.error().message, Verdict::TryNext);
  for (auto &[stream, resendQueue] : resendQueues) {
    auto offers = resendQueue.retrace(
        wanted[stream],
        {.stream = stream, .rank = rank, .ranks = ranks, .writer = writer},
        contents->blocks, log->path().filename());
    if (!offers)
      return stayWithLog("an earlier program's steps are unfinished",
                         Verdict::TryNext);
    for (message::Offer &offer : *offers)
      fresh.offerAgain(std::move(offer));
  }
  return Verdict::Attached;
}

} // namespace ds
