#include "runtime/launch/Job.h"
#include "runtime/store/export/Convert.h"
#include "tools/CommandLine.h"
#include "tools/ds/Completion.h"
#include "tools/ds/Examples.h"
#include "tools/ds/PipelineCommands.h"
#include "tools/ds/SteeringCommands.h"
#include "tools/ds/WatchingCommands.h"

using namespace ds;

namespace {

void addOptions(CLI::App &app, ServiceOptions &to) {
  auto repeatable = [&](const char *flag, auto &values, const char *type,
                        const char *help) {
    return app.add_option(flag, values, help)
        ->type_name(type)
        ->allow_extra_args(false);
  };
  repeatable("-D", to.params, "NAME=VALUE",
             "Give a param a TOML value, such as lo=[0,0,0]");
  repeatable("--bind", to.bindings, "INPUT=FIELD,...",
             "Read an input from another field, or from several");
  repeatable("--keep", to.keep, "FIELD,...", "Store only these fields")
      ->delimiter(',');
  app.add_option("--slice", to.slice,
                 "Take only this of each grid, such as '::2, :, 64'")
      ->type_name("SLICE");
}

void addOptions(CLI::App &app, RunCommand &to) {
  addConfigOptions(app, to.config, to.output);
  app.add_option("--stagers", to.stagers, "The number of stagers, or per-node")
      ->type_name("N");
  addRestartFlag(app, to.restart);
  app.add_flag("--strict", to.isStrict,
               "Stop the command at the first step that is not stored whole");
  app.add_flag("--verbose", to.isVerbose,
               "Also say in the summary which kernels were compiled");
  app.allow_extras();
}

void addOptions(CLI::App &app, InitCommand &to) {
  app.add_option("DATA", to.data,
                 "An output folder, if not ./out, or an HDF5 file");
  app.add_option("--stream", to.stream, "The stream to write an operator for")
      ->type_name("NAME");
}

void addOptions(CLI::App &app, CompletionCommand &to) {
  app.add_option("SHELL", to.shell, "Your shell")
      ->check(CLI::IsMember({"bash", "fish", "zsh"}))
      ->required();
}

void addOptions(CLI::App &app, ApplyCommand &to) {
  app.add_option("FILE", to.words,
                 "Operators (std:NAME or FILE.ds), then HDF5 files (one for "
                 "each step), logs or output folders")
      ->required();
  app.add_option("-o,--output", to.output, "The output folder")
      ->type_name("OUT")
      ->required();
  app.add_option("--service", to.service.name,
                 "The service's name, if not the last operator's")
      ->type_name("NAME");
  app.add_option(
         "--input", to.input.name,
         "The stream or service to read, if logs or folders hold several")
      ->type_name("NAME");
  app.add_option("--group", to.input.options.group,
                 "Where the datasets are in each HDF5 file")
      ->type_name("PATH");
  app.add_flag("--grids", to.input.options.allGrids,
               "Read datasets of one or two dimensions as grids, not records");
  app.add_flag("--ignore-ghosts", to.input.options.ignoresGhosts,
               "Stencils read the stored grid alone, and its nearest cell "
               "past the edge");
  app.add_option("--compression", to.compression, "Of the files written")
      ->check(CLI::IsMember(compressionNames));
  addOptions(app, to.service);
  app.add_option("--like", to.like,
                 "In place of operators, make each step as this step file or "
                 "service's folder records")
      ->type_name("PATH")
      ->excludes("-D", "--bind", "--keep", "--slice");
}

void addRunningJob(CLI::App &app, std::string &output) {
  app.add_option("OUT", output, "The running job's output folder")->required();
}

void addOptions(CLI::App &app, SettingOptions &to) {
  app.add_option("--place", to.place, "auto, tap, stager or split:OPERATOR")
      ->type_name("PLACE");
  app.add_option(
         "--overhead", to.overhead,
         "What automatic placement may cost the application, such as 1%")
      ->type_name("SHARE");
  app.add_option("--ranks", to.ranks, "Only these ranks, such as 0-3,8; or all")
      ->type_name("RANGES");
  app.add_option("--steps", to.steps, "Only these steps, such as 100-; or all")
      ->type_name("RANGES");
  app.add_option("--every", to.every, "Only every N-th output of the stream")
      ->type_name("N")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  app.add_option("--history", to.history,
                 "While it is paused, hold the last N outputs for it")
      ->type_name("N")
      ->check(CLI::Range(0U, maxHistory).description(""));
}

void addOptions(CLI::App &app, SetCommand &to) {
  addRunningJob(app, to.output);
  app.add_option("SERVICE", to.service, "The service to change");
  app.add_option("PARAM", to.params,
                 "Give a param a TOML value, such as lo=[0,0,0]")
      ->type_name("NAME=VALUE")
      ->allow_extra_args();
  addOptions(app, to.settings);
  app.add_option("--schedule", to.schedule,
                 "The stagers' schedulers, such as phase,concurrency=1")
      ->type_name("POLICY,...")
      ->allow_extra_args(false)
      ->delimiter(',');
}

void addOptions(CLI::App &app, ActionCommand &to) {
  addRunningJob(app, to.output);
  app.add_option("SERVICE", to.reconfiguration.service, "The service")
      ->required();
  if (to.reconfiguration.action == Reconfiguration::Action::Resume)
    app.add_option("--outputs", to.reconfiguration.outputs,
                   "Pause it again after N of the stream's outputs")
        ->type_name("N");
}

void addOptions(CLI::App &app, SignalCommand &to) {
  addRunningJob(app, to.output);
  app.add_option("EVENT", to.event, "The event's name")->required();
}

void addOptions(CLI::App &app, PushCommand &to) {
  addRunningJob(app, to.output);
  app.add_option("SERVICE", to.service.name, "The service to add or replace")
      ->required();
  app.add_option("OPERATOR", to.service.operators,
                 "Its chain: std:NAME or FILE.ds")
      ->required();
  app.add_option("--input", to.service.input,
                 "The stream to read, if the job has several")
      ->type_name("NAME");
  addOptions(app, to.service);
  addOptions(app, to.settings);
  app.add_flag("--keep-all", to.keepsAll, "Store every field again")
      ->excludes("--keep");
  app.add_flag("--paused", to.paused, "Leave it for `ds resume` to start");
}

void addOptions(CLI::App &app, GraphCommand &to) {
  app.add_option("-c,--config", to.config,
                 "The configuration, if not $DS_CONFIG or ./ds.toml")
      ->type_name("FILE");
  app.add_option("OUT", to.output,
                 "Draw what this folder's last run began with")
      ->excludes("--config");
  app.add_flag("--dot", to.dot, "Print it for Graphviz");
}

void addOptions(CLI::App &app, ScaleCommand &to) {
  addRunningJob(app, to.output);
  app.add_option("SERVICE", to.stage, "A service that has workers")->required();
  app.add_option("WORKERS", to.workers,
                 "How many it is to keep; 0 takes it offline, and auto leaves "
                 "it to the manager again")
      ->required();
  app.add_option("--from", to.donor,
                 "The service that gives what the spares lack")
      ->type_name("SERVICE");
}

void addOptions(CLI::App &app, StatusCommand &to) {
  addRunningJob(app, to.output);
  app.add_flag("--json", to.json, "Print all that is known, as JSON");
}

void addOptions(CLI::App &app, TopCommand &to) {
  addRunningJob(app, to.output);
  app.add_option("--interval", to.seconds, "The time between looks, if not 1")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.1, 3600.0).description(""));
}

void addOptions(CLI::App &app, ReportCommand &to) {
  app.add_option("OUT", to.output, "An output folder")->required();
  app.add_option("-o,--output", to.page, "The page, if not OUT/report.html")
      ->type_name("FILE");
  app.add_option("--samples", to.samples,
                 "Draw features from N of each service's steps, if not 400")
      ->type_name("N")
      ->check(CLI::Range(2, INT32_MAX).description(""));
}

void addOptions(CLI::App &app, RecoverCommand &to) {
  app.add_option("OUT", to.output, "An output folder")->required();
  app.add_option("-c,--config", to.config,
                 "Use this file's services in place of the run's own")
      ->type_name("FILE");
  app.add_flag("--restart", to.restart,
               "As if the newest run that has logs had been given --restart");
}

void addOptions(CLI::App &app, ListCommand &to) {
  app.add_option("OUT", to.output, "An output folder")->required();
  if (to.isQuery)
    app.add_option("CONDITION", to.condition,
                   "Such as 'max(T) > 1500 and step >= 100'")
        ->required();
  app.add_option("--service", to.service, "Only this service")
      ->type_name("NAME");
  CLI::Option *json = app.add_flag(
      "--json", to.json, "Print all that is known of each step, as JSON");
  if (!to.isQuery)
    return;
  CLI::Option *records =
      app.add_flag("--records", to.records,
                   "Print the matching records as CSV, as for 'speed > 3'")
          ->excludes(json);
  app.add_option("-o,--output", to.target, "Write them as step files instead")
      ->type_name("FOLDER")
      ->needs(records);
}

void addOptions(CLI::App &app, VerifyCommand &to) {
  app.add_option("OUT", to.output, "An output folder")->required();
}

void addOptions(CLI::App &app, DoctorCommand &to) {
  app.add_option("OUT", to.output,
                 "A running job's output folder, to try its stagers too");
  app.add_option("-c,--config", to.config,
                 "The configuration, if not $DS_CONFIG or ./ds.toml")
      ->type_name("FILE");
}

void addOptions(CLI::App &app, ConvertCommand &to) {
  app.add_option("OUT", to.input, "An output folder")->required();
  app.add_option("--to", to.format, "The format")
      ->check(CLI::IsMember(foreignFormatNames))
      ->required();
  app.add_option("-o,--output", to.output,
                 "Where to put the services' folders, if not in OUT/FORMAT")
      ->type_name("FOLDER");
  app.add_option("--service", to.service, "Only this service")
      ->type_name("NAME");
  app.add_option("--position", to.position,
                 "The field with the records' positions, or one for each axis")
      ->type_name("FIELD,...")
      ->allow_extra_args(false)
      ->delimiter(',');
}

} // namespace

int main(int argc, char **argv) {
  blockSignal(SIGXFSZ);
  CLI::App app(
      "Runs operators on a simulation's output, as it is made or afterwards.",
      "ds");
  app.footer(examplesOf("ds"));
  InitCommand init;
  CompletionCommand completion;
  RunCommand run;
  ApplyCommand apply;
  PushCommand push;
  SetCommand set;
  using Action = Reconfiguration::Action;
  ActionCommand pause{{.action = Action::Pause}},
      resume{{.action = Action::Resume}}, remove{{.action = Action::Remove}},
      rollBack{{.action = Action::RollBack}};
  SignalCommand signal;
  GraphCommand graph;
  ScaleCommand scale;
  StatusCommand watch;
  TopCommand top;
  ReportCommand page;
  RecoverCommand recover;
  ListCommand list, query{.isQuery = true};
  VerifyCommand verify;
  ConvertCommand convert;
  DoctorCommand doctor;
  std::map<CLI::App *, std::function<int()>> actions;
  auto add = [&](auto &command, const char *name, const char *purpose) {
    CLI::App *parser = app.add_subcommand(name, purpose);
    parser->footer(examplesOf(name));
    addOptions(*parser, command);
    actions[parser] = [&] {
      if constexpr (requires { command.run(); })
        return command.run();
      else
        return command.run({argv + 1, argv + argc});
    };
  };
  add(init, "init", "Write a ds.toml and a first operator, here");
  add(run, "run", "Run the command after -- with a staging area");
  add(apply, "apply", "Run operators on HDF5 files");
  add(push, "push", "Add or replace a service in a running job");
  add(set, "set",
      "Change a running service's params or place, or the schedule");
  add(pause, "pause", "Stop a service for now");
  add(resume, "resume", "Start a paused service, with any history held for it");
  add(remove, "remove", "Take a service out of a running job");
  add(rollBack, "rollback", "Undo the last command that changed a service");
  add(signal, "signal", "Signal an event to a running job");
  add(scale, "scale", "Change how many workers a running service has");
  add(graph, "graph", "Draw the services, and what each reads");
  add(watch, "status", "Show what a running job's services are doing");
  add(top, "top", "Show the same, live");
  add(page, "report", "Write one HTML page about an output folder");
  add(list, "ls", "List services, steps, fields and ranges");
  add(query, "query", "List the steps or records that meet a condition");
  add(verify, "verify",
      "Check step files and logs for damage and missing ranks");
  add(recover, "recover",
      "Turn logs into step files, finish what stages owe, and update the "
      "index");
  add(convert, "convert", "Write step files as VTKHDF, openPMD or netCDF");
  add(doctor, "doctor", "Try this host's network, and the way to a stager");
  add(completion, "completion",
      "Print the script that completes these in a shell");
  app.require_subcommand(1);

  // For that script.
  if (argc > 1 && std::string_view(argv[1]) == "complete") {
    for (const std::string &word : complete(app, {argv + 2, argv + argc}))
      std::cout << word << '\n';
    return 0;
  }

  // The command's words are taken before the parser can read anything into
  // them.
  if (argc > 1 && std::string_view(argv[1]) == "run") {
    char **dashes = std::find(argv, argv + argc, std::string_view("--"));
    if (dashes != argv + argc)
      run.command.assign(dashes + 1, argv + argc);
    argc = static_cast<int>(dashes - argv);
  }
  if (std::optional<int> status = parseCommandLine(app, argc, argv))
    return *status;
  run.strayWords = app.get_subcommand("run")->remaining();
  return actions.at(app.get_subcommands().front())();
}
