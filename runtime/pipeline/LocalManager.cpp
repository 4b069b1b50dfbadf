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

Seats::List Seats::take(uint32_t count) {
  if (vacant.size() < count)
    return {};
  std::ranges::sort(vacant);
  List taken(vacant.begin(), vacant.begin() + count);
  vacant.erase(vacant.begin(), vacant.begin() + count);
  return taken;
}

std::vector<std::string> Seats::hostsOf(const List &taken) const {
  std::vector<std::string> hosts;
  for (size_t i = 0; !pool.hosts.empty() && i < taken.size(); ++i)
    hosts.push_back(pool.hosts[taken[i] % pool.hosts.size()]);
  return hosts;
}

std::vector<std::string> Seats::launcherFor(const List &taken) const {
  if (pool.launcher.empty() && taken.size() > 1)
    return defaultLauncher(taken.size());
  return fillIn(pool.launcher, {{"{workers}", std::to_string(taken.size())},
                                {"{hosts}", join(hostsOf(taken), ",")}});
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
  Crew crew{.seats = seats.take(size), .since = now};
  if (crew.seats.empty())
    return;
  WorkerSetup setup{folder.output.root, folder.run, *where, stage};
  std::vector<std::string> launcher = seats.launcherFor(crew.seats);
  // The MPI job is then the program, and one worker looks after it from here.
  if (stage.container.isMpi &&
      std::holds_alternative<action::Program>(stage.action)) {
    setup.launcher = std::exchange(launcher, {});
    size = 1;
  }
  auto process = WorkerProcess::start(launcher, size, setup);
  if (!process) {
    seats.free(crew.seats);
    return failToStart(process.error().message);
  }
  crew.process = std::move(*process);
  crews.push_back(std::move(crew));
}

void LocalManager::failToStart(const std::string &why) {
  complain(why);
  if (++failedStarts <= stage.container.retries)
    return;
  failedStarts = 0;
  isBroken = true;
  // One bad host must not fail the steps that the others can do.
  if (std::ranges::any_of(crews, [](const Crew &crew) {
        return crew.phase == Crew::Idle || crew.phase == Crew::Busy;
      }))
    return;
  for (const auto &[step, job] : std::exchange(queue, {}))
    outcomes.push_back({step, {why}});
}

void LocalManager::finish(Crew &crew, WorkResult report, Instant now) {
  double runSeconds = secondsOf(now - crew.since);
  if (!report.failure.empty()) {
    bool isRetried = crew.job.failures++ < stage.container.retries;
    complain("step " + std::to_string(crew.step) + ": " + report.failure +
             (isRetried ? "; it is tried again" : ""));
    if (isRetried) {
      queue[crew.step] = crew.job;
      return;
    }
  } else {
    remember(workSeconds, runSeconds * double(crew.seats.size()),
             rememberedRuns);
    lastLatencySeconds = secondsOf(now - crew.job.ready);
  }
  outcomes.push_back({crew.step, std::move(report), runSeconds,
                      secondsOf(now - crew.job.ready),
                      secondsOf(now - crew.job.origin)});
}

void LocalManager::hear(Crew &crew, WorkResult report, Instant now) {
  if (crew.phase == Crew::Starting && !report.failure.empty())
    return lose(crew, report.failure, now);
  if (crew.phase == Crew::Leaving)
    return;
  if (crew.phase == Crew::Busy)
    finish(crew, std::move(report), now);
  else
    failedStarts = 0;
  crew.phase = Crew::Idle;
  crew.since = now;
}

void LocalManager::lose(Crew &crew, const std::string &why, Instant now) {
  crew.process->abort(now);
  Crew::Phase phase = std::exchange(crew.phase, Crew::Leaving);
  if (phase == Crew::Busy)
    finish(crew, {why}, now);
  else if (phase == Crew::Starting)
    failToStart("a worker could not start: " + why);
  else if (phase == Crew::Idle)
    complain(why + ", and is started again");
}

std::vector<StepOutcome> LocalManager::collect(Instant now) {
  for (auto crew = crews.begin(); crew != crews.end();) {
    while (std::optional<WorkResult> report = crew->process->exchange())
      hear(*crew, std::move(*report), now);
    // A program may have work of its own to end, such as to save a model.
    bool isProgram = std::holds_alternative<action::Program>(stage.action),
         isLeaving = crew->phase == Crew::Leaving,
         isEnding = isProgram && isLeaving && !crew->process->isAborted();
    if (std::optional<int> status = crew->process->exitStatus(now)) {
      hasEndedBadly |= isEnding && *status != 0;
      lose(*crew, "its worker " + describeExit(*status), now);
      seats.free(crew->seats);
      crew = crews.erase(crew);
      continue;
    }
    if (crew->phase != Crew::Idle &&
        secondsOf(now - crew->since) > (isLeaving && !isProgram
                                            ? leavingSeconds
                                            : stage.container.timeoutSeconds)) {
      hasEndedBadly |= isEnding;
      if (isEnding)
        complain("its program was ended at its 'timeout', after its last step");
      lose(*crew, "its worker was ended at its 'timeout'", now);
    }
    ++crew;
  }
  return std::exchange(outcomes, {});
}

void LocalManager::direct(Instant now, bool isWindingUp) {
  uint32_t wanted = isWindingUp ? 0 : share(), staying = 0;
  uint32_t size = stage.container.isMpi ? wanted : 1;
  for (const Crew &crew : crews)
    staying += crew.phase == Crew::Leaving ? 0 : crew.seats.size();
  for (auto next = crews.begin(); next != crews.end();) {
    auto crew = next++;
    if (crew->phase != Crew::Idle)
      continue;
    crew->since = now;
    if (staying > wanted || crew->seats.size() != size) {
      crew->process->send(WorkItem());
      crew->phase = Crew::Leaving;
      staying -= crew->seats.size();
    } else if (!queue.empty()) {
      std::tie(crew->step, crew->job) = *queue.begin();
      queue.erase(queue.begin());
      crew->process->send(
          {crew->step, stageState.carryFor({stage.name(), crew->step})});
      crew->phase = Crew::Busy;
      crews.splice(crews.end(), crews, crew);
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
  for (const Crew &crew : crews) {
    if (crew.phase == Crew::Starting || crew.phase == Crew::Leaving)
      return isBroken;
    workers += crew.seats.size();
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
  for (const Crew &crew : crews)
    if (crew.phase == Crew::Busy)
      load.workSeconds =
          std::max(load.workSeconds,
                   secondsOf(now - crew.since) * double(crew.seats.size()));
  if (!queue.empty())
    load.longestWaitSeconds = secondsOf(now - queue.begin()->second.ready);
  return load;
}

Json LocalManager::describe(Instant now) const {
  StageLoad load = measure(now);
  constexpr const char *phaseNames[] = {"starting", "idle", "busy", "leaving"};
  Json processes = Json::array();
  for (const Crew &crew : crews)
    processes.push_back(
        {{"pid", crew.process->id()},
         {"workers", crew.seats.size()},
         {"hosts", seats.hostsOf(crew.seats)},
         {"state", phaseNames[crew.phase]},
         {"step", crew.phase == Crew::Busy ? Json(crew.step) : Json()}});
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
  for (const Crew &crew : crews)
    crew.process->addInterests(interests);
}

} // namespace ds
