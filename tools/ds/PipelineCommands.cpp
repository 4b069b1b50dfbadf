// The commands for pipelines.

#include "runtime/journal/RunHistory.h"
#include "runtime/pipeline/Requests.h"
#include "runtime/plan/GraphText.h"
#include "runtime/plan/Services.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"
#include "tools/ds/Commands.h"

#include <charconv>
#include <iostream>

namespace ds {
namespace {

Expected<note::RunBegan> servicesOfLastRun(const OutputFolder &output) {
  std::vector<std::string> runs = output.runNames();
  if (runs.empty())
    return Error{quote(output.root.native()) +
                 " is no output folder that a job has run in; name a "
                 "configuration with -c"};
  Expected<RunHistory> history = RunHistory::read(output, runs.back());
  if (!history)
    return history.error();
  return history->began;
}

Expected<note::RunBegan> configuredServices(const std::string &path) {
  CompileWorker compiler;
  Expected<Config> config = loadConfig(path);
  return config ? checkServices(*config, compiler) : config.error();
}

int ask(const LiveStages &stages, const StageRequest &request) {
  Expected<std::string> effect = stages.ask(request);
  if (!effect)
    return fail(effect.error());
  std::cout << *effect << '\n';
  return 0;
}

struct GraphCommand {
  std::string output, config;
  bool dot = false;

  void addOptions(CLI::App &app) {
    addConfigOption(app, config);
    app.add_option("OUT", output, "Draw what this folder's last run began with")
        ->excludes("--config");
    app.add_flag("--dot", dot, "Print it for Graphviz");
  }

  int run() const {
    Expected<note::RunBegan> run = output.empty() ? configuredServices(config)
                                                  : servicesOfLastRun({output});
    Expected<Graph> graph = run ? Graph::of(*run) : run.error();
    if (!graph)
      return fail(graph.error());
    std::cout << (dot ? drawGraphAsDot : drawGraph)(run->services, *graph);
    return 0;
  }
};

struct ScaleCommand {
  std::string output, stage, workers, donor;

  void addOptions(CLI::App &app) {
    addRunningJob(app, output);
    app.add_option("SERVICE", stage, "A service that has workers")->required();
    app.add_option(
           "WORKERS", workers,
           "How many it is to keep; 0 takes it offline, and auto leaves "
           "it to the manager again")
        ->required();
    addOption(app, "--from SERVICE", donor,
              "The service that gives what the spares lack");
  }

  int run() const {
    StageRequest request{.stage = stage, .donor = donor};
    const char *end = workers.data() + workers.size();
    if (workers == "auto")
      request.kind = StageRequest::Kind::Unpin;
    else if (auto [last, error] =
                 std::from_chars(workers.data(), end, request.workers);
             last != end || error != std::errc())
      return misuse({"`ds scale` takes a number of workers, or auto"});
    std::optional<LiveStages> live = LiveStages::find({output});
    if (!live)
      return fail({"no job that has workers is running in " + quote(output)});
    if (!live->graph.find(stage))
      return fail({"no service " + quote(stage) +
                   " has workers; those that do are " +
                   join(transformed(live->graph.stages, &Stage::name))});
    return ask(*live, request);
  }
};

} // namespace

std::optional<int> steerStage(const std::string &output,
                              Reconfiguration &reconfiguration) {
  using Action = Reconfiguration::Action;
  std::optional<LiveStages> live = LiveStages::find({output});
  if (!live)
    return std::nullopt;
  std::string name = reconfiguration.service;
  reconfiguration.service = firstPieceOf(name, live->graph.unstored);
  if (!live->graph.find(reconfiguration.service))
    return std::nullopt;
  if ((reconfiguration.action != Action::Pause &&
       reconfiguration.action != Action::Resume) ||
      reconfiguration.outputs)
    return fail({quote(name) + " runs in workers, as ds.toml has it; it can "
                               "only be paused, resumed and scaled"});
  return ask(*live, {reconfiguration.action == Action::Pause
                         ? StageRequest::Kind::Pause
                         : StageRequest::Kind::Resume,
                     reconfiguration.service});
}

void addPipelineCommands(Commands &commands) {
  commands.add(
      ScaleCommand(), "scale", "Change how many workers a running service has",
      {"ds scale out bonds 6 --from by_id", "ds scale out bonds auto"});
  commands.add(GraphCommand(), "graph",
               "Draw the services, and what each reads",
               {"ds graph", "ds graph out --dot | dot -Tsvg > graph.svg"});
}

} // namespace ds
