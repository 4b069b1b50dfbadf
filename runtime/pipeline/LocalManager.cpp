#include "runtime/pipeline/LocalManager.h"

#include "runtime/mpi/Launcher.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <unistd.h>

namespace ds {
namespace {

constexpr size_t rememberedArrivals = 8, rememberedRuns = 3;
constexpr uint32_t maxComplaints = 10;
/// For a worker that has been told to end, and may have a tap to flush.
constexpr double leavingSeconds = 60;

template <class T>
void remember(std::deque<T> &values, T value, size_t most) {
  values.push_back(value);
  if (values.size() > most)
    values.pop_front();
}

/// The folder of ds.toml. If the job has been moved since, any other will do
/// for a stage that names no file.
Expected<std::string> workingFolder(const Graph &graph, const Stage &stage,
                                    const OutputFolder &output) {
  if (access(graph.folder.c_str(), F_OK) == 0)
    return graph.folder;
  if (std::holds_alternative<action::Plugin>(stage.action) ||
      std::holds_alternative<action::Program>(stage.action) ||
      std::holds_alternative<action::Forward>(stage.action))
    return Error{systemError("enter the job's folder", graph.folder).message +
                 "; if it has moved, name its configuration with `ds recover "
                 "-c ds.toml`"};
  return output.root.native();
}

} // namespace

std::vector<uint32_t> TreeRanks::take(uint32_t count) {
  std::vector<uint32_t> treeRanks;
  for (uint32_t treeRank = 0;
       treeRank < isTaken.size() && treeRanks.size() < count; ++treeRank)
    if (!isTaken[treeRank])
      treeRanks.push_back(treeRank);
  if (treeRanks.size() < count)
    return {};
  for (uint32_t treeRank : treeRanks)
    isTaken[treeRank] = true;
  return treeRanks;
}

void TreeRanks::free(const std::vector<uint32_t> &treeRanks) {
  for (uint32_t treeRank : treeRanks)
    isTaken[treeRank] = false;
}

std::vector<std::string>
TreeRanks::hostsOf(const std::vector<uint32_t> &treeRanks) const {
  std::vector<std::string> hosts;
  for (size_t i = 0; !pool.hosts.empty() && i < treeRanks.size(); ++i)
    hosts.push_back(pool.hosts[treeRanks[i] % pool.hosts.size()]);
  return hosts;
}

std::vector<std::string>
TreeRanks::launcherFor(const std::vector<uint32_t> &treeRanks) const {
  if (pool.launcher.empty() && treeRanks.size() > 1)
    return defaultLauncher(treeRanks.size());
  return fillIn(pool.launcher, {{"{workers}", std::to_string(treeRanks.size())},
                                {"{hosts}", join(hostsOf(treeRanks), ",")}});
}

void LocalManager::enqueue(int64_t step, Instant origin, Instant now) {
  queue[step] = {origin, now};
  remember(origins, origin, rememberedArrivals);
  lastArrival = now;
  isBroken = false;
}

std::vector<int64_t> LocalManager::withdrawStopped() {
  std::vector<int64_t> steps;
  for (const auto &[step, job] : queue)
    if (!stageState.flow.isOn(stage.name(), step))
      steps.push_back(step);
  for (int64_t step : steps)
    queue.erase(step);
  return steps;
}

void LocalManager::complain(const std::string &text) {
  std::string service = "service " + quote(stage.name());
  if (++complaints <= maxComplaints)
    warn(service + ": " + text);
  if (complaints == maxComplaints)
    printDiagnostic("ds: note: further warnings about the " + service +
                    " are not shown");
}

void LocalManager::launch(uint32_t size, Instant now) {
  Expected<std::string> where = workingFolder(graph, stage, folder.output);
  if (!where)
    return failToStart(where.error().message);
  Crew group{.treeRanks = treeRanks.take(size), .since = now};
  if (group.treeRanks.empty())
    return;
  WorkerSetup setup{folder.output.root, folder.run, *where, stage};
  std::vector<std::string> launcher = treeRanks.launcherFor(group.treeRanks);
  // The MPI job is then the program, and one worker looks after it from here.
  if (stage.container.isMpi &&
      std::holds_alternative<action::Program>(stage.action)) {
    setup.launcher = std::exchange(launcher, {});
    size = 1;
  }
  auto process = WorkerProcess::start(launcher, size, setup);
  if (!process) {
    treeRanks.free(group.treeRanks);
    return failToStart(process.error().message);
  }
  group.process = std::move(*process);
  crews.push_back(std::move(group));
}

void LocalManager::failToStart(const std::string &why) {
  complain(why);
  if (++failedStarts <= stage.container.retries)
    return;
  failedStarts = 0;
  isBroken = true;
  // One bad host must not fail the steps that the others can do.
  if (std::ranges::any_of(crews, [](const Crew &group) {
        return group.phase == Crew::Idle || group.phase == Crew::Busy;
      }))
    return;
  for (const auto &[step, job] : std::exchange(queue, {}))
    outcomes.push_back({step, {why}});
}

void LocalManager::finish(Crew &group, WorkResult report, Instant now) {
  double runSeconds = secondsOf(now - group.since);
  if (!report.failure.empty()) {
    bool isRetried = group.job.failures++ < stage.container.retries;
    complain("step " + std::to_string(group.step) + ": " + report.failure +
             (isRetried ? "; it is tried again" : ""));
    if (isRetried) {
      queue[group.step] = group.job;
      return;
    }
  } else {
    remember(workSeconds, runSeconds * double(group.treeRanks.size()),
             rememberedRuns);
    lastLatencySeconds = secondsOf(now - group.job.ready);
  }
  outcomes.push_back({group.step, std::move(report), runSeconds,
                      secondsOf(now - group.job.ready),
                      secondsOf(now - group.job.origin)});
}

void LocalManager::hear(Crew &group, WorkResult report, Instant now) {
  if (group.phase == Crew::Starting && !report.failure.empty())
    return lose(group, report.failure, now);
  if (group.phase == Crew::Leaving)
    return;
  if (group.phase == Crew::Busy)
    finish(group, std::move(report), now);
  else
    failedStarts = 0;
  group.phase = Crew::Idle;
  group.since = now;
}

void LocalManager::lose(Crew &group, const std::string &why, Instant now) {
  group.process->abort(now);
  Crew::Phase phase = std::exchange(group.phase, Crew::Leaving);
  if (phase == Crew::Busy)
    finish(group, {why}, now);
  else if (phase == Crew::Starting)
    failToStart("a worker could not start: " + why);
  else if (phase == Crew::Idle)
    complain(why + ", and is started again");
}

std::vector<StepOutcome> LocalManager::collect(Instant now) {
  for (auto group = crews.begin(); group != crews.end();) {
    while (std::optional<WorkResult> report = group->process->exchange())
      hear(*group, std::move(*report), now);
    if (std::optional<int> status = group->process->exitStatus(now)) {
      lose(*group, "its worker " + describeExit(*status), now);
      treeRanks.free(group->treeRanks);
      group = crews.erase(group);
      continue;
    }
    if (group->phase != Crew::Idle &&
        secondsOf(now - group->since) > (group->phase == Crew::Leaving
                                             ? leavingSeconds
                                             : stage.container.timeoutSeconds))
      lose(*group, "its worker was ended at its 'timeout'", now);
    ++group;
  }
  return std::exchange(outcomes, {});
}

void LocalManager::direct(Instant now, bool isWindingUp) {
  uint32_t wanted = isWindingUp ? 0 : share(), staying = 0;
  uint32_t size = stage.container.isMpi ? wanted : 1;
  for (const Crew &group : crews)
    staying += group.phase == Crew::Leaving ? 0 : group.treeRanks.size();
  for (auto next = crews.begin(); next != crews.end();) {
    auto group = next++;
    if (group->phase != Crew::Idle)
      continue;
    group->since = now;
    if (staying > wanted || group->treeRanks.size() != size) {
      group->process->send(WorkItem());
      group->phase = Crew::Leaving;
      staying -= group->treeRanks.size();
    } else if (!queue.empty()) {
      std::tie(group->step, group->job) = *queue.begin();
      queue.erase(queue.begin());
      group->process->send(
          {group->step, stageState.carryFor({stage.name(), group->step})});
      group->phase = Crew::Busy;
      crews.splice(crews.end(), crews, group);
    }
  }
  // A broken stage that loses its last worker has one more round of tries.
  isBroken &= queue.empty() || staying > 0;
  for (; !isBroken && wanted > 0 && staying + size <= wanted &&
         (staying == 0 || !stage.container.isMpi);
       staying += size)
    launch(size, now);
}

bool LocalManager::hasWork() const {
  return !outcomes.empty() || (!queue.empty() && share() > 0) ||
         std::ranges::count(crews, Crew::Busy, &Crew::phase) > 0;
}

bool LocalManager::isAtSize() const {
  size_t workers = 0;
  for (const Crew &group : crews) {
    if (group.phase == Crew::Starting || group.phase == Crew::Leaving)
      return isBroken;
    workers += group.treeRanks.size();
  }
  return workers == share() || isBroken;
}

StageLoad LocalManager::measure(Instant now) const {
  const Container &container = stage.container;
  StageLoad load{.name = stage.name(),
                 .workers = share(),
                 .fewestWorkers = container.fewestWorkers,
                 .mostWorkers = container.mostWorkers,
                 .priority = container.priority,
                 .goalSeconds = container.goalSeconds,
                 .isEssential = container.isEssential.value_or(true),
                 .isMpi = container.isMpi,
                 .isPinned = stageState.shares.at(stage.name()).isPinned,
                 .queued = queue.size()};
  for (size_t i = 0; i < graph.stages.size(); ++i)
    if (graph.dependsOn(graph.stages[i], stage.name()))
      load.dependants.push_back(i);
  // By when the steps were published, since a stage behind a bottleneck would
  // otherwise seem to have workers to spare. The rate fades once they stop.
  if (origins.size() > 1) {
    auto [first, last] = std::ranges::minmax(origins);
    double gaps = double(origins.size() - 1);
    load.stepsPerSecond = gaps / std::max({secondsOf(last - first),
                                           secondsOf(now - lastArrival), 1e-3});
  }
  if (!workSeconds.empty())
    load.workSeconds = std::reduce(workSeconds.begin(), workSeconds.end()) /
                       double(workSeconds.size());
  for (const Crew &group : crews)
    if (group.phase == Crew::Busy)
      load.workSeconds =
          std::max(load.workSeconds, secondsOf(now - group.since) *
                                         double(group.treeRanks.size()));
  if (!queue.empty())
    load.longestWaitSeconds = secondsOf(now - queue.begin()->second.ready);
  return load;
}

Json LocalManager::describe(Instant now) const {
  StageLoad load = measure(now);
  constexpr const char *phaseNames[] = {"starting", "idle", "busy", "leaving"};
  Json processes = Json::array();
  for (const Crew &group : crews)
    processes.push_back(
        {{"pid", group.process->id()},
         {"workers", group.treeRanks.size()},
         {"hosts", treeRanks.hostsOf(group.treeRanks)},
         {"state", phaseNames[group.phase]},
         {"step", group.phase == Crew::Busy ? Json(group.step) : Json()}});
  return {
      {"name", load.name},
      {"state", load.workers == 0                     ? "offline"
                : !stageState.flow.isOn(stage.name()) ? "paused"
                                                      : "running"},
      {"workers", load.workers},
      {"pinned", load.isPinned},
      {"steps", stageState.totals.at(stage.name()).steps},
      {"queued_steps", load.queued},
      {"owed_steps", stageState.flow.openSteps(stage.name()).size()},
      {"last_failure", stageState.totals.at(stage.name()).lastFailure},
      {"busy_workers", load.demand()},
      {"latency_seconds", lastLatencySeconds},
      {"goal_seconds", load.goalSeconds > 0 ? Json(load.goalSeconds) : Json()},
      {"processes", processes}};
}

void LocalManager::addInterests(std::vector<pollfd> &interests) const {
  for (const Crew &group : crews)
    group.process->addInterests(interests);
}

} // namespace ds
