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

Follower::~Follower() {
  if (lead)
    lead->send(message::encodeMessage(message::Unfollow{}));
}

void Follower::beginAfter(int64_t step) {
  last = request.from = from = step;
  request.passed = -1;
  given.clear();
  passed.clear();
  listed.clear();
  filedAtListing.reset();
}

void Follower::hearNews() {
  if (!announcements)
    announcements.emplace(reader.output, reader.service, false);
  for (auto [step, fate] : announcements->readNew()) {
    if (fate == Fate::Stored)
      stale.erase(step);
    if (!given.contains(step) && !passed.contains(step))
      announced[step] = fate;
    else if (fate == Fate::Stored && given.contains(step) &&
             !hasGiven(step, announcements->newestRun()))
      rewritten.insert(step);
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
  // A step is announced after its file is there, so none of these is missed.
  hearNews();
  std::vector<int64_t> files = reader.files();
  filedAtListing = filed;
  hasSeenFiles |= !files.empty();
  for (int64_t number : files)
    if (isWanted(number))
      listed.insert(listed.end(), number);
}

std::unique_ptr<Step> Follower::openListed(int64_t end) {
  while (!listed.empty() && *listed.begin() <= end) {
    int64_t number = *listed.begin();
    std::unique_ptr<Step> step = reader.openFile(number);
    listed.erase(number);
    rewritten.erase(number);
    if (step && reader.takes(*step) &&
        !hasGiven(number, step->description().run))
      return step;
  }
  return nullptr;
}

std::unique_ptr<Step> Follower::openLowest(std::optional<int64_t> inMemory) {
  int64_t end = inMemory.value_or(INT64_MAX);
  bool isOvertaken =
      !rewritten.empty() ||
      (!listed.empty() &&
       std::any_of(announced.upper_bound(from),
                   announced.lower_bound(*listed.begin()),
                   [](auto each) { return each.second == Fate::Stored; }));
  std::unique_ptr<Step> step = isOvertaken ? nullptr : openListed(end);
  if (!step && (isOvertaken || !filed || filed != filedAtListing)) {
    listFiles();
    // The rest were rewritten in memory, or have gone again.
    std::erase_if(rewritten,
                  [&](int64_t each) { return !listed.contains(each); });
    step = openListed(end);
  }
  return step || !inMemory ? std::move(step) : stagers->open(*inMemory);
}

void Follower::reportMissed(int64_t before, bool isOver) {
  std::map<Fate, std::vector<int64_t>> missed;
  for (auto each = announced.upper_bound(from);
       each != announced.end() && each->first < before;)
    // One that is still on its way will be given when it comes.
    if (each->second == Fate::Pending && !isOver) {
      ++each;
    } else {
      missed[each->second].push_back(each->first);
      passed.insert(each->first);
      each = announced.erase(each);
    }
  for (const auto &[fate, steps] : missed)
    warn("the reader of " + quote(reader.service) + " passes over " +
         (steps.size() == 1 ? "step " : "steps ") + listNumbers(steps) + ": " +
         (fate == Fate::Incomplete ? "not stored whole"
          : fate == Fate::Lost     ? "lost with a stager's memory"
          : fate == Fate::Pending  ? "the job ended with no file for that"
          : announcements->storesInMemory()
              ? "other readers had finished with that before this one came; "
                "set 'readers' to their number"
              : "deleted before it was read"));
}

std::unique_ptr<Step> Follower::next(int64_t after, double timeoutSeconds) {
  if (after != last && (given.empty() || after != given.rbegin()->first))
    beginAfter(after);
  Instant start = Clock::now();
  for (Milliseconds pause(0);;) {
    // Each of these may know of steps that were not there for the one before.
    hearNews();
    bool ended = hasEnded();
    if (ended)
      hearNews();
    std::optional<int64_t> inMemory = ended ? std::nullopt : awaitStep(pause);
    if (ended)
      filed.reset();
    if (std::unique_ptr<Step> step = openLowest(inMemory)) {
      last = request.passed = step->info().number;
      given[*last] = step->description().run;
      passed.erase(*last);
      announced.erase(*last);
      reportMissed(*last, /*isOver=*/false);
      return step;
    }
    std::string none = "no step of " + quote(reader.service) + " after " +
                       std::to_string(after);
    if (ended) {
      reportMissed(INT64_MAX, /*isOver=*/true);
      if (!hasSeenFiles && given.empty() && passed.empty() && announced.empty())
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
