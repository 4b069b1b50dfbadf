#include "runtime/journal/Launches.h"

#include "runtime/journal/Log.h"
#include "runtime/journal/OutputFolder.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Clock.h"

#include <algorithm>
#include <climits>
#include <map>
#include <sstream>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr std::string_view launcherPrefix = "launcher ";

std::string timeOf(const Path &log) {
  std::string time = log.stem().extension();
  return time.empty() ? time : time.substr(1);
}

/// What one unclaimed log says of its tap.
struct LoggedTap {
  Path log;
  std::string owner;
  std::optional<note::Configured> configured;
  int32_t ranks = 0;
  uint64_t writer = 0;
  std::set<std::string> streams;
  bool isFinalized = false;
  int64_t lastSeenMs = INT64_MAX;

  explicit LoggedTap(const Path &log)
      : log(log), owner(OutputFolder::ownerOf(log)) {
    if (struct stat status{}; stat(log.c_str(), &status) == 0)
      lastSeenMs =
          status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1'000'000;
    Expected<LogIndex> index = indexLog(log);
    if (!index)
      return;
    for (const BlockEntry &block : index->blocks) {
      streams.insert(block.stream);
      ranks = block.ranks;
      writer = block.writer;
    }
    for (const note::Note &entry : index->notes) {
      if (const auto *first = std::get_if<note::Configured>(&entry))
        ranks = configured.emplace(*first).ranks;
      if (const auto *report = std::get_if<note::TapReport>(&entry))
        isFinalized |= report->finalized;
    }
  }

  note::Origin origin() const {
    return configured ? configured->origin : note::Origin();
  }
  bool isInJob() const { return configured && !configured->job.empty(); }
};

/// A launch, as its logs are gathered.
class Group {
public:
  explicit Group(const LoggedTap &first) : first(&first) { add(first); }

  void add(const LoggedTap &tap) {
    taps.push_back(&tap);
    kin.add(tap.origin());
    // A file server's clock may be behind.
    kin.noteEnd(std::max(tap.lastSeenMs, tap.origin().initializedMs));
    hasDeath |= !tap.isFinalized;
    streamsByOwner[tap.owner].insert(tap.streams.begin(), tap.streams.end());
  }

  /// Under `ds run`, the ranks of one launch may be different programs.
  bool isAlike(const LoggedTap &tap) const {
    if (tap.log.parent_path() != first->log.parent_path() ||
        tap.ranks != first->ranks)
      return false;
    if (!tap.configured || !first->configured)
      return !tap.configured;
    return tap.configured->job == first->configured->job &&
           launchChecksum(*tap.configured) ==
               launchChecksum(*first->configured);
  }
  /// Programs that run side by side under `ds run` have ranks of one number,
  /// and streams of their own.
  bool hasPlaceFor(const LoggedTap &tap) const {
    auto namesake = streamsByOwner.find(tap.owner);
    return namesake == streamsByOwner.end() ||
           (tap.isInJob() &&
            std::ranges::none_of(tap.streams, [&](const std::string &stream) {
              return namesake->second.contains(stream);
            }));
  }
  bool excludes(const LoggedTap &tap) const {
    return kin.excludes(tap.origin());
  }
  bool isPartial() const { return std::ssize(streamsByOwner) < first->ranks; }

  /// Ranks that are started by hand need not overlap in time.
  bool absorb(const Group &later) {
    if (hasDeath || !isPartial() || !isAlike(*later.first) ||
        kin.isOfAnotherJob(later.first->origin()) ||
        std::ranges::any_of(later.taps, [&](const LoggedTap *tap) {
          return streamsByOwner.contains(tap->owner);
        }))
      return false;
    for (const LoggedTap *tap : later.taps)
      add(*tap);
    return true;
  }

  Launch launch() const {
    Launch made{.configured = first->configured,
                .isDoubtful = isDoubtful,
                .mayGrow = !hasDeath && isPartial()};
    for (const LoggedTap *tap : taps) {
      made.logs.push_back(tap->log);
      made.writers.insert(tap->writer);
    }
    return made;
  }

  const LoggedTap *first;
  bool isDoubtful = false;

private:
  std::vector<const LoggedTap *> taps;
  Kin kin;
  bool hasDeath = false;
  std::map<std::string, std::set<std::string>> streamsByOwner;
};

/// Every tap starts its log in ds_init, so a rank's n-th log is of the n-th
/// launch, unless some launch ended before all its ranks had started.
std::vector<Group> gather(const std::vector<LoggedTap> &taps) {
  std::vector<Group> groups;
  for (const LoggedTap &tap : taps) {
    auto fits = [&](const Group &group) {
      return group.isAlike(tap) && group.hasPlaceFor(tap) &&
             !group.excludes(tap);
    };
    // A log that has lost its first note goes with the only group that it fits.
    if (auto found = std::ranges::find_if(groups, fits);
        found != groups.end() &&
        (tap.configured || std::ranges::count_if(groups, fits) == 1))
      found->add(tap);
    else
      groups.emplace_back(tap);
  }
  for (size_t i = 1; i < groups.size();)
    if (groups[i - 1].absorb(groups[i]))
      groups.erase(groups.begin() + ptrdiff_t(i));
    else
      ++i;
  for (auto earlier = groups.begin(); earlier != groups.end(); ++earlier)
    for (auto later = earlier + 1; later != groups.end(); ++later)
      if ((earlier->isPartial() || later->isPartial()) &&
          earlier->isAlike(*later->first) && !earlier->excludes(*later->first))
        earlier->isDoubtful = later->isDoubtful = true;
  return groups;
}

/// By /proc, to a tick of its clock, and never later than it was.
int64_t birthMs() {
  constexpr int startTimeField = 22, firstFieldAfterName = 3;
  Expected<std::string> text = readFile("/proc/self/stat", 4096);
  std::istringstream fields(text ? text->substr(text->rfind(')') + 1) : "");
  std::string skipped;
  for (int i = firstFieldAfterName; i < startTimeField; ++i)
    fields >> skipped;
  int64_t ticks = 0;
  fields >> ticks;
  timespec up{};
  clock_gettime(CLOCK_BOOTTIME, &up);
  return unixMilliseconds() - (up.tv_sec * 1000 + up.tv_nsec / 1'000'000 + 1) +
         ticks * 1000 / sysconf(_SC_CLK_TCK);
}

/// The members of Configured that all ranks of a launch share.
struct LaunchKey {
  SourceFile config;
  int32_t ranks = 1;
  std::string launch;
  DS_WIRE(config, ranks, launch)
};

} // namespace

bool Kin::isOfAnotherJob(const note::Origin &origin) const {
  return origin.parent.starts_with(launcherPrefix) && excludes(origin);
}

note::Origin ownOrigin() {
  // Where a launcher names its job, that stands for the parent on every host.
  std::string job;
  for (const char *variable : {"PMIX_NAMESPACE", "SLURM_STEP_ID", "PALS_APID"})
    if (const char *value = std::getenv(variable))
      job += std::string(" ") + value;
  if (!job.empty())
    return {std::string(launcherPrefix) + job, birthMs(), unixMilliseconds()};
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return {std::string(host.data()) + ":" + std::to_string(getppid()), birthMs(),
          unixMilliseconds()};
}

uint64_t launchChecksum(const note::Configured &configured) {
  return configured.job.empty()
             ? checksum(encode(LaunchKey{configured.config, configured.ranks,
                                         configured.launch}))
             : 0;
}

std::vector<Launch> groupByLaunch(const std::vector<Path> &logs) {
  std::map<Path, Launch> runs;
  std::vector<LoggedTap> unclaimed;
  for (const Path &log : logs) {
    std::optional<LoggedTap> tap;
    if (absolutePath(log).parent_path().parent_path().filename() != "runs")
      tap.emplace(log);
    // Logs that were copied out of a run's folder have no such note either.
    if (tap && (tap->configured || log.parent_path().filename() == "unclaimed"))
      unclaimed.push_back(std::move(*tap));
    else
      runs[log.parent_path()].logs.push_back(log);
  }
  std::ranges::sort(unclaimed, {}, [](const LoggedTap &tap) {
    return std::pair(!tap.configured, timeOf(tap.log));
  });

  std::vector<Launch> launches;
  for (auto &[folder, run] : runs)
    launches.push_back(std::move(run));
  for (const Group &group : gather(unclaimed))
    launches.push_back(group.launch());
  for (Launch &launch : launches)
    launch.name = timeOf(std::ranges::min(launch.logs, {}, timeOf));
  std::ranges::sort(launches, {}, &Launch::name);
  return launches;
}

} // namespace ds
