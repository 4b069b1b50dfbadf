#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/job/Job.h"
#include "runtime/job/Launch.h"
#include "runtime/job/Listing.h"
#include "runtime/job/ProgressBar.h"
#include "runtime/job/Steering.h"
#include "runtime/pipeline/Apply.h"
#include "runtime/pipeline/Recovery.h"
#include "runtime/pipeline/Services.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/Index.h"
#include "runtime/store/Query.h"
#include "runtime/store/Verify.h"
#include "tools/CommandLine.h"

#include <iostream>

using namespace ds;

namespace {

int fail(const Error &error) {
  report(error);
  return exitFailure;
}

int misuse(const Error &error) {
  report(error);
  return exitUsage;
}

/// The options that describe a service, for `apply` and `push`.
struct ServiceOptions {
  std::string name, input, slice;
  std::vector<std::string> operators, params, bindings, keep;

  void addTo(CLI::App &command) {
    auto repeatable = [&](const char *flag, auto &values, const char *type,
                          const char *help) {
      return command.add_option(flag, values, help)
          ->type_name(type)
          ->allow_extra_args(false);
    };
    repeatable("-D", params, "NAME=VALUE",
               "Give a param a TOML value, such as lo=[0,0,0]");
    repeatable("--bind", bindings, "INPUT=FIELD,...",
               "Read an input from another field, or from several");
    repeatable("--keep", keep, "FIELD,...", "Store only these fields")
        ->delimiter(',');
    command
        .add_option("--slice", slice,
                    "Take only this of each grid, such as '::2, :, 64'")
        ->type_name("SLICE");
  }

  Expected<ServiceConfig> parse() const {
    ServiceConfig service{.name = name, .input = input};
    for (const std::string &spelling : operators)
      service.operators.push_back({spelling});
    for (const std::string &text : params) {
      Expected<ParamAssignment> assignment = parseParamAssignment(text);
      if (!assignment)
        return assignment.error();
      service.params.push_back(std::move(*assignment));
    }
    for (const std::string &text : bindings) {
      size_t equals = text.find('=');
      if (equals == std::string::npos)
        return Error{quote(text) + " must have the form INPUT=FIELD"};
      service.bindings.push_back(
          {text.substr(0, equals),
           CLI::detail::split(text.substr(equals + 1), ',')});
    }
    if (!keep.empty())
      service.keep = keep;
    Expected<Slice> cut = slice.empty() ? Slice() : Slice::parse(slice);
    if (!cut)
      return cut.error();
    service.slice = std::move(*cut);
    return service;
  }
};

struct RunCommand {
  std::string config, output;
  int stagers = 1;
  std::vector<std::string> command;
  const CLI::App *parser = nullptr;

  void addTo(CLI::App &app) {
    addConfigOptions(app, config, output);
    app.add_option("--stagers", stagers, "The number of stagers")
        ->type_name("N");
    app.allow_extras();
    parser = &app;
    app.footer("The command and its arguments come last, after --:\n"
               "  ds run -c ds.toml -- mpirun -n 64 ./simulation");
  }

  int run() const {
    if (command.empty())
      return misuse({"`ds run` needs a command after --, as in `ds run -- "
                     "mpirun ./app`"});
    if (parser->remaining_size() > 0)
      return misuse(
          {"`ds run` has no option " + quote(parser->remaining().front())});
    if (stagers != 1)
      return misuse({"this version runs one stager, so --stagers must be 1"});
    Expected<Config> loaded = loadConfig(config, output);
    Expected<int> status = loaded ? runJob(*loaded, command) : loaded.error();
    return status ? *status : fail(status.error());
  }
};

struct ApplyCommand {
  ServiceOptions service;
  std::vector<std::string> words;
  std::string output, compression = "none";
  InputRequest input;

  void addTo(CLI::App &app) {
    app.add_option("FILE", words,
                   "Operators (std:NAME or FILE.ds), then HDF5 files (one for "
                   "each step), logs or output folders")
        ->required();
    app.add_option("-o,--output", output, "The output folder")
        ->type_name("OUT")
        ->required();
    app.add_option("--service", service.name,
                   "The service's name, if not the last operator's")
        ->type_name("NAME");
    app.add_option(
           "--input", input.name,
           "The stream or service to read, if logs or folders hold several")
        ->type_name("NAME");
    app.add_option("--group", input.options.group,
                   "Where the datasets are in each HDF5 file")
        ->type_name("PATH");
    app.add_flag(
        "--grids", input.options.allGrids,
        "Read datasets of one or two dimensions as grids, not records");
    app.add_option("--compression", compression, "Of the files written")
        ->check(CLI::IsMember(compressionNames));
    service.addTo(app);
  }

  int run(const std::vector<std::string> &commandLine) {
    for (const std::string &word : words)
      if (word.starts_with("std:") ||
          (word.ends_with(".ds") && !std::filesystem::is_directory(word)))
        service.operators.push_back(word);
      else
        input.paths.emplace_back(word);
    if (service.operators.empty() || input.paths.empty())
      return misuse({"`ds apply` needs an operator (std:NAME or FILE.ds) and "
                     "an input file"});
    Expected<ServiceConfig> parsed = service.parse();
    if (!parsed)
      return fail(parsed.error());
    parsed->compression =
        Compression(std::ranges::find(compressionNames, compression) -
                    compressionNames.begin());
    Team team(commandLine);
    ProgressBar bar;
    ApplyRequest request{*parsed, input, output};
    if (team.isLead())
      request.onProgress = [&](uint64_t doneBytes, uint64_t totalBytes) {
        bar.update(doneBytes * team.size(), totalBytes * team.size());
      };
    Expected<ApplyResult> result = applyService(request, team);
    if (!team.isLead())
      return 0;
    if (!result)
      return fail(result.error());
    RunSummary summary{.output = output};
    for (const note::Published &step : result->written)
      summary.services[step.service.name].add(step);
    if (!result->written.empty())
      std::cout << summary.render();
    if (result->alreadyDone > 0)
      std::cout << "ds: " << plural(result->alreadyDone, "step")
                << " had already been done\n";
    return summary.whole() ? 0 : exitFailure;
  }
};

struct PushCommand {
  ServiceOptions service;
  std::string output;

  void addTo(CLI::App &app) {
    app.add_option("OUT", output, "The running job's output folder")
        ->required();
    app.add_option("SERVICE", service.name, "The service to add or replace")
        ->required();
    app.add_option("OPERATOR", service.operators,
                   "Its chain: std:NAME or FILE.ds")
        ->required();
    app.add_option("--input", service.input,
                   "The stream to read, if the job has several")
        ->type_name("NAME");
    service.addTo(app);
  }

  int run() const {
    Expected<ServiceConfig> parsed = service.parse();
    auto reply = parsed ? pushService(output, *parsed) : parsed.error();
    if (!reply)
      return fail(reply.error());
    printDiagnostic(reply->warnings);
    std::cout << "version " << reply->version << " of " << quote(service.name)
              << " holds from output " << reply->firstOrdinal << " of "
              << quote(reply->stream);
    if (reply->previousStep)
      std::cout << ", the first after step " << *reply->previousStep;
    std::cout << '\n';
    return 0;
  }
};

struct RecoverCommand {
  std::string output, config;

  void addTo(CLI::App &app) {
    app.add_option("OUT", output, "An output folder")->required();
    app.add_option("-c,--config", config,
                   "Use this file's services in place of the run's own")
        ->type_name("FILE");
  }

  Status prepare(const OutputFolder &folder, CompileWorker &compiler,
                 RecoveryOptions &options) const {
    if (auto isOutput = findStepFiles(folder); !isOutput)
      return isOutput.error();
    if (config.empty())
      return {};
    Expected<Config> loaded = loadConfig(config);
    auto services = loaded ? checkServices(*loaded, compiler) : loaded.error();
    if (!services)
      return services.error();
    options.corrected = std::move(*services);
    return {};
  }

  int run(const std::vector<std::string> &commandLine) const {
    Team team(commandLine);
    OutputFolder folder{output};
    CompileWorker compiler;
    RecoveryOptions options{.retry = true};
    Status ready = prepare(folder, compiler, options);
    Expected<FileDescriptor> lock =
        ready && team.isLead() ? lockOutputFolder(folder) : FileDescriptor();
    if (ready = team.agree(lock ? ready : lock.error()); !ready)
      return team.isLead() ? fail(ready.error()) : 0;
    RecoveryResult result = recoverFolder(folder, compiler, options, team);
    if (!team.isLead())
      return 0;
    std::cout << "recovered " << plural(result.filesWritten, "step file")
              << '\n'
              << std::flush;
    for (const Path &log : result.keptLogs)
      report({quote(log.native()) +
              " is kept: it has blocks that are in no complete file"});
    if (Expected<Catalog> indexed = readCatalog(folder, UpdateIndex::Yes);
        !indexed)
      return fail(indexed.error());
    return result.keptLogs.empty() ? 0 : exitFailure;
  }
};

/// `ds ls`, or with a condition, `ds query`.
struct ListCommand {
  bool isQuery = false;
  std::string output, condition, service;
  bool json = false;

  void addTo(CLI::App &app) {
    app.add_option("OUT", output, "An output folder")->required();
    if (isQuery)
      app.add_option("CONDITION", condition,
                     "Such as 'max(T) > 1500 and step >= 100'")
          ->required();
    app.add_option("--service", service, "Only this service")
        ->type_name("NAME");
    app.add_flag("--json", json,
                 "Print all that is known of each step, as JSON");
  }

  int run() const {
    OutputFolder folder{output};
    Expected<Catalog> catalog = readCatalog(folder, UpdateIndex::No);
    if (!catalog)
      return fail(catalog.error());
    catalog->addLoggedSteps(folder);
    if (!service.empty())
      if (Status found = catalog->keepOnly(service); !found)
        return fail(found.error());
    Expected<StepList> steps =
        selectSteps(isQuery ? condition : "1", catalog->steps);
    if (!steps)
      return fail(steps.error());

    if (json)
      printJson(std::cout, folder, *steps);
    else if (isQuery)
      printPaths(std::cout, folder, *steps);
    else
      printServices(std::cout, *steps);
    std::cout.flush();
    if (auto logged = std::ranges::count_if(*steps, &StepEntry::isInLogs);
        logged > 0 && isQuery && !json)
      warn("the condition also holds for " + plural(logged, "step") +
           " in logs, which --json lists and `ds recover` makes files of");
    // A running job's newest file may not be in the index yet.
    if (catalog->filesRead > 1)
      warn("the index is out of date for " +
           plural(catalog->filesRead, "file") +
           ", which had to be read; `ds recover` updates it");
    std::ranges::for_each(catalog->unreadable, report);
    return catalog->unreadable.empty() ? 0 : exitFailure;
  }
};

struct VerifyCommand {
  std::string output;

  void addTo(CLI::App &app) {
    app.add_option("OUT", output, "An output folder")->required();
  }

  int run() const {
    Expected<Verification> result = verifyFolder({output});
    if (!result)
      return fail(result.error());
    std::ranges::for_each(result->problems, report);
    if (result->uncheckedFiles > 0)
      warn("the index has no checksums for " +
           plural(result->uncheckedFiles, "file"));
    std::cout << plural(result->stepFiles, "step file") << ", and "
              << plural(result->loggedBlocks, "block") << " in "
              << plural(result->logs, "log") << ": "
              << plural(result->problems.size(), "problem") << '\n';
    return result->problems.empty() ? 0 : exitFailure;
  }
};

} // namespace

int main(int argc, char **argv) {
  blockSignal(SIGXFSZ);
  CLI::App app(
      "Runs operators on a simulation's output, as it is made or afterwards.",
      "ds");
  RunCommand run;
  ApplyCommand apply;
  PushCommand push;
  RecoverCommand recover;
  ListCommand list, query{.isQuery = true};
  VerifyCommand verify;
  std::map<CLI::App *, std::function<int()>> actions;
  auto add = [&](auto &command, const char *name, const char *purpose) {
    CLI::App *parser = app.add_subcommand(name, purpose);
    command.addTo(*parser);
    actions[parser] = [&] {
      if constexpr (requires { command.run(); })
        return command.run();
      else
        return command.run({argv + 1, argv + argc});
    };
  };
  add(run, "run", "Run a command with a staging area");
  add(apply, "apply", "Run operators on HDF5 files");
  add(push, "push", "Add or replace a service in a running job");
  add(list, "ls", "List services, steps, fields and ranges");
  add(query, "query", "List the step files for which a condition holds");
  add(verify, "verify",
      "Check step files and logs for damage and missing ranks");
  add(recover, "recover", "Turn logs into step files, and update the index");
  app.require_subcommand(1);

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
  return actions.at(app.get_subcommands().front())();
}
