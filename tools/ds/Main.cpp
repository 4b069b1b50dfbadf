#include "runtime/support/ChildProcess.h"
#include "tools/ds/Commands.h"

#include <csignal>

using namespace ds;

int main(int argc, char **argv) {
  blockSignal(SIGXFSZ);
  CLI::App app(
      "Runs operators on a simulation's output, as it is made or afterwards.",
      "ds");
  app.footer(showExamples(
      {"ds run -- mpirun -n 4 ./app   store each stream whole, in out/",
       "ds init                       write ds.toml and an operator for it",
       "ds run --help                 more about one command"}));
  Commands commands{app, {argv + 1, argv + argc}};
  for (auto add : {addInitCommand, addServiceCommands, addSteeringCommands,
                   addPipelineCommands, addWatchingCommands, addFolderCommands,
                   addDoctorCommand, addCompletionCommand})
    add(commands);
  app.require_subcommand(1);

  std::string_view name = argc > 1 ? argv[1] : "";
  // For the script that `ds completion` prints.
  if (name == "complete") {
    for (const std::string &word : complete(app, {argv + 2, argv + argc}))
      std::cout << word << '\n';
    return 0;
  }
  // The parser must not read anything into the words of the user's command.
  if (name == "run")
    argc = int(std::find(argv, argv + argc, std::string_view("--")) - argv);
  if (std::optional<int> status = parseCommandLine(app, argc, argv))
    return *status;
  return commands.actions.at(app.get_subcommands().front())();
}
