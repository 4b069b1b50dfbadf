#include "runtime/read/Follower.h"

#include "runtime/net/Steering.h"
#include "runtime/store/FolderLock.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <thread>

namespace ds::reading {
namespace {

/// Files are polled for, since a cluster file system tells no other host of a
/// new one.
constexpr Milliseconds shortestPause(1), longestPause(100);
constexpr Milliseconds unreachablePatience(10'000);

} // namespace

Follower::Follower(Reader &reader, bool skipsEndedJob)
    : reader(reader), skipsEndedJob(skipsEndedJob), request{reader.service} {
  if (!skipsEndedJob)
    return;
  // In this order, so that a job which begins in between is found in its files.
  std::vector<int64_t> files = reader.files();
  announcements.emplace(reader.output, reader.service, true);
  bool isRunning = isFolderLocked(reader.output);
  for (int64_t number : files) {
    Hdf5Turn turn;
    auto file =
        isRunning
            ? InputFile::open(reader.output.stepFile(reader.service, number))
            : Error{};
    if (!file || file->run < announcements->firstRun())
      stale.insert(number);
  }
}

void Follower::sayGoodbye() {
  if (lead)
    lead->send(message::encodeMessage(message::Unfollow{}));
}

std::vector<int64_t> Follower::missed() const {
  std::vector<int64_t> steps;
  for (const auto &[step, run] : done)
    if (!run)
      steps.push_back(step);
  return steps;
}

void Follower::beginAfter(int64_t step) {
  last = request.from = from = step;
  highest.reset();
  request.passed = -1;
  done.clear();
  listed.clear();
  filedAtListing.reset();
}

void Follower::hearNews() {
  for (auto [step, fate] : announcements->readNew()) {
    bool isRewritten =
        fate == Fate::Stored &&
        (stale.erase(step) > 0 ||
         (hasGiven(step) && !hasGiven(step, announcements->newestRun())));
    if (isRewritten)
      filedAtListing.reset();
    if (isRewritten || !done.contains(step))
      announced[step] = fate;
  }
}

bool Follower::hasEnded() const {
  // In this order: a job takes the lock before it leaves any other trace.
  bool began =
      announcements->hasBegun() || (!skipsEndedJob && !reader.files().empty());
  return began && !isFolderLocked(reader.output);
}

bool Follower::joinStagers() {
  if (lead)
    return true;
  Expected<std::shared_ptr<Stagers>> found = reader.connect();
  Expected<Channel> called = found ? (*found)->callLead() : found.error();
  if (called) {
    stagers = std::move(*found);
    lead = std::move(*called);
    request.from = from;
    filedAtListing.reset();
    unreachableSince.reset();
    return true;
  }
  std::error_code ignored;
  if (!std::filesystem::exists(reader.output.contact(), ignored))
    return false;
  unreachableSince = unreachableSince.value_or(Clock::now());
  if (Clock::now() > *unreachableSince + unreachablePatience &&
      !std::exchange(hasWarned, true))
    warn("the reader of " + quote(reader.service) +
         " cannot reach the stagers, and so gets steps only once they are in "
         "files: " +
         called.error().message);
  return false;
}

std::optional<int64_t> Follower::awaitStep(Milliseconds wait) {
  filed.reset();
  if (!announcements->storesInMemory() || !joinStagers()) {
    std::this_thread::sleep_for(wait);
    return std::nullopt;
  }
  for (;;) {
    request.waitMs = wait.count();
    auto held = askStager<message::Held>(*lead, request, longestSilence);
    request = {reader.service};
    if (!held) {
      lead.reset();
      stagers->noteBroken();
      return std::nullopt;
    }
    filed = held->filed;
    if (held->steps.empty()) {
      if (held->isEnding)
        stagers->takeOpenSteps();
      return std::nullopt;
    }
    if (!hasGiven(held->steps[0], stagers->run()))
      return held->steps[0];
    // A stager that has taken over may have it a second time.
    request.passed = held->steps[0];
  }
}

void Follower::listFiles() {
  std::vector<int64_t> files = reader.files();
  filedAtListing = filed;
  hasSeenFiles |= !files.empty();
  for (int64_t number : files)
    if (isWanted(number))
      listed.insert(listed.end(), number);
  // These were written again in memory, or have gone again.
  std::erase_if(announced, [&](const auto &each) {
    return hasGiven(each.first) && !listed.contains(each.first);
  });
}

std::unique_ptr<Step> Follower::openListed(int64_t end) {
  while (!listed.empty() && *listed.begin() <= end) {
    int64_t number = *listed.begin();
    std::unique_ptr<Step> step = reader.openFile(number);
    listed.erase(number);
    if (hasGiven(number))
      announced.erase(number);
    if (step && reader.takes(*step) &&
        !hasGiven(number, step->description().run))
      return step;
  }
  return nullptr;
}

std::unique_ptr<Step> Follower::openLowest(std::optional<int64_t> inMemory) {
  int64_t end = inMemory.value_or(INT64_MAX);
  bool isOvertaken =
      !listed.empty() &&
      std::any_of(announced.upper_bound(from),
                  announced.lower_bound(*listed.begin()),
                  [](auto each) { return each.second == Fate::Stored; });
  std::unique_ptr<Step> step = isOvertaken ? nullptr : openListed(end);
  if (!step && (isOvertaken || !filed || filed != filedAtListing)) {
    listFiles();
    step = openListed(end);
  }
  return step || !inMemory ? std::move(step) : stagers->open(*inMemory);
}

void Follower::passOver(int64_t before, bool isOver) {
  std::map<Fate, std::vector<int64_t>> missed;
  for (auto each = announced.upper_bound(from);
       each != announced.end() && each->first < before;)
    // One that is still on its way will be given when it comes.
    if ((each->second == Fate::Pending && !isOver) || hasGiven(each->first)) {
      ++each;
    } else {
      missed[each->second].push_back(each->first);
      done[each->first] = std::nullopt;
      each = announced.erase(each);
    }
  std::optional<Refusal> tooLate;
  for (const auto &[fate, steps] : missed) {
    bool isOne = steps.size() == 1;
    std::string which = (isOne ? "step " : "steps ") + listNumbers(steps) +
                        " of " + quote(reader.service),
                skips = "a reader skips " + which + ", which ",
                were = isOne ? "was" : "were";
    if (fate == Fate::Incomplete)
      warn(skips + were + " not stored for all ranks");
    else if (fate == Fate::Pending)
      warn(skips + "the job did not store before it ended");
    else if (!announcements->storesInMemory())
      warn(skips + were + " deleted before it got there");
    else if (announcements->countsReaders())
      warn(skips + "as many readers as 'readers' says had read before it came");
    else
      tooLate = {DS_ERR_NOT_FOUND,
                 "this reader came too late for " + which +
                     ", which other readers have read and the stagers no "
                     "longer hold; set 'readers' to the number of readers, so "
                     "that steps wait for all"};
  }
  if (!tooLate)
    return;
  // The next call goes on with the step that this one would have given.
  listed.clear();
  filedAtListing.reset();
  throw Refusal(*tooLate);
}

std::unique_ptr<Step> Follower::next(int64_t after, double timeoutSeconds) {
  if (after != last && after != highest)
    beginAfter(after);
  if (!announcements)
    announcements.emplace(reader.output, reader.service, false);
  Instant start = Clock::now();
  for (Milliseconds pause(0);;) {
    // Each of these may know of steps that were not there for the one before.
    bool ended = hasEnded(), knewOfMemory = announcements->storesInMemory();
    std::optional<int64_t> inMemory = ended ? std::nullopt : awaitStep(pause);
    hearNews();
    if (ended)
      filed.reset();
    else if (!knewOfMemory && announcements->storesInMemory())
      inMemory = awaitStep(Milliseconds(0));
    if (std::unique_ptr<Step> step = openLowest(inMemory)) {
      int64_t number = step->info().number;
      passOver(number, /*isOver=*/false);
      last = request.passed = number;
      highest = std::max(highest, last);
      done[number] = step->description().run;
      announced.erase(number);
      return step;
    }
    std::string none = "no step of " + quote(reader.service) + " after " +
                       std::to_string(after);
    if (ended) {
      passOver(INT64_MAX, /*isOver=*/true);
      if (!hasSeenFiles && done.empty() && announced.empty())
        throw reader.notFound("step");
      throw Refusal{DS_ERR_ENDED, "the run has ended, with " + none};
    }
    std::chrono::duration<double, std::milli> left =
        std::chrono::duration<double>(timeoutSeconds) - (Clock::now() - start);
    if (timeoutSeconds >= 0 && left.count() <= 0)
      throw Refusal{DS_ERR_TIMEOUT, none + " came in time"};
    pause = lead ? longestPause
                 : std::clamp(2 * pause, shortestPause, longestPause);
    if (timeoutSeconds >= 0 && left < pause)
      pause = std::chrono::ceil<Milliseconds>(left);
  }
}

} // namespace ds::reading
