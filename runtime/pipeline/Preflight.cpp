#include "runtime/pipeline/Preflight.h"

#include "runtime/net/Channel.h"
#include "runtime/pipeline/WorkerProcess.h"
#include "runtime/support/Text.h"

#include <sstream>
#include <unistd.h>

namespace ds {
namespace {

Status findProgram(const Path &folder, const std::string &name) {
  std::vector<Path> places = {folder / name};
  if (name.find('/') == std::string::npos) {
    const char *path = std::getenv("PATH");
    std::istringstream list(path ? path : "/bin:/usr/bin");
    places.clear();
    for (std::string each; std::getline(list, each, ':');)
      places.push_back(folder / each / name);
  }
  for (std::error_code ignored; const Path &place : places)
    if (access(place.c_str(), X_OK) == 0 &&
        !std::filesystem::is_directory(place, ignored))
      return {};
  return Error{
      "there is no program " + quote(name) + " that can be run" +
      (name.find('/') == std::string::npos
           ? " on $PATH; write \"./" + name + "\" for one beside ds.toml"
           : "")};
}

Status tryPlugin(const Graph &graph, Stage stage) {
  Instant deadline =
      Clock::now() +
      Milliseconds(int64_t(1000 * stage.container.timeoutSeconds));
  auto worker =
      WorkerProcess::start({}, 1, {"", "", graph.folder, std::move(stage)});
  if (!worker)
    return worker.error();
  (*worker)->send(WorkItem());
  std::optional<WorkResult> report;
  for (;;) {
    if (std::optional<WorkResult> next = (*worker)->exchange())
      report = std::move(next);
    if (std::optional<int> status = (*worker)->exitStatus(Clock::now()))
      return !report ? Error{"its worker " + describeExit(*status) +
                             " as the plugin started"}
             : report->failure.empty() ? Status()
                                       : Error{report->failure};
    if (Clock::now() >= deadline)
      return Error{"the plugin did not start within its 'timeout'"};
    std::vector<pollfd> interests;
    (*worker)->addInterests(interests);
    pollUntil(interests, Clock::now() + Milliseconds(2));
  }
}

Status checkStage(const Graph &graph, const Stage &stage, const Path &output) {
  // A launcher may start the workers on hosts that are unlike this one.
  bool runsHere = graph.pool.launcher.empty();
  if (const auto *program = std::get_if<action::Program>(&stage.action))
    return runsHere ? findProgram(graph.folder, program->words.front())
                    : Status();
  if (const auto *plugin = std::get_if<action::Plugin>(&stage.action))
    return access(plugin->path.c_str(), R_OK) != 0
               ? systemError("read the plugin", plugin->path)
           : runsHere ? tryPlugin(graph, stage)
                      : Status();
  if (const auto *forward = std::get_if<action::Forward>(&stage.action))
    if (Expected<Config> config = configOf(*forward, output); !config)
      return config.error();
  return {};
}

} // namespace

Expected<Config> configOf(const action::Forward &forward, const Path &own) {
  Expected<Config> config = Config{.output = forward.target};
  if (forward.target.ends_with(".toml")) {
    Expected<std::string> text = readFile(forward.target, 1 << 20);
    config = text ? parseConfig({forward.target, *text}) : text.error();
  }
  if (std::error_code ignored;
      config &&
      std::filesystem::weakly_canonical(config->output / "", ignored) ==
          std::filesystem::weakly_canonical(own / "", ignored))
    return Error{"it forwards to " + quote(own.native()) +
                 ", which is this job's own output folder"};
  return config;
}

Status checkStages(const Graph &graph, const Path &output) {
  if (const auto &launcher = graph.pool.launcher; !launcher.empty())
    if (Status found = findProgram(graph.folder, launcher.front()); !found)
      return Error{"the pipeline's launcher: " + found.error().message};
  for (const Stage &stage : graph.stages)
    if (Status usable = checkStage(graph, stage, output); !usable)
      return usable.error().located ? usable
                                    : Error{"service " + quote(stage.name()) +
                                            ": " + usable.error().message};
  return {};
}

} // namespace ds
