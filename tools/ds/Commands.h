// What the commands of `ds` share. Each command is a struct of its options,
// with addOptions() to declare them, and run() to return the exit status.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"
#include "tools/CommandLine.h"
#include "tools/ReductionOptions.h"

namespace ds {

using Words = std::vector<std::string>;

inline std::string showExamples(const Words &examples) {
  return "Examples:\n  " + join(examples, "\n  ");
}

struct Commands {
  CLI::App &app;
  Words commandLine; ///< For a run() that takes it.
  std::map<const CLI::App *, std::function<int()>> actions;

  template <class Command>
  void add(Command defaults, const char *name, const char *purpose,
           const Words &examples) {
    auto command = std::make_shared<Command>(std::move(defaults));
    CLI::App *parser = app.add_subcommand(name, purpose);
    parser->footer(showExamples(examples));
    command->addOptions(*parser);
    actions[parser] = [&, command] {
      if constexpr (requires { command->run(); })
        return command->run();
      else
        return command->run(commandLine);
    };
  }
};

void addInitCommand(Commands &commands);
void addServiceCommands(Commands &commands);
void addSteeringCommands(Commands &commands);
void addPipelineCommands(Commands &commands);
void addWatchingCommands(Commands &commands);
void addFolderCommands(Commands &commands);
void addSeriesCommand(Commands &commands);
void addDoctorCommand(Commands &commands);
void addCompletionCommand(Commands &commands);

inline int fail(const Error &error) {
  report(error);
  return exitFailure;
}

inline int misuse(const Error &error) {
  report(error);
  return exitUsage;
}

inline void addOutputFolder(CLI::App &app, std::string &output) {
  app.add_option("OUT", output, "An output folder")->required();
}

inline void addRunningJob(CLI::App &app, std::string &output) {
  app.add_option("OUT", output, "The running job's output folder")->required();
}

/// The options that describe a service, for `apply` and `push`.
struct ServiceOptions {
  std::string name, input, slice;
  Words operators, params, bindings, keep;
  std::optional<uint32_t> lag;
  ReductionOptions reductions;

  void addOptions(CLI::App &app);
  bool isEmpty() const { return operators.empty() && reductions.empty(); }
  Expected<ServiceConfig> parse() const;
};

/// Carries out a change to a service that runs in workers, or refuses it, and
/// returns the exit status. Any other is left to the stagers, and is given the
/// name that they know the service by.
std::optional<int> steerStage(const std::string &output,
                              Reconfiguration &reconfiguration);

/// `ds query --records`. It prints them if `target` is empty.
int queryRecords(const OutputFolder &folder, const Catalog &catalog,
                 const std::string &condition, const std::string &group,
                 const Path &target);

/// What the last of `words`, which follow `ds`, could become.
Words complete(const CLI::App &app, const Words &words);

} // namespace ds
