// The commands that work on an output folder.

#include "runtime/offline/Recovery.h"
#include "runtime/offline/Verify.h"
#include "runtime/pipeline/StageSummary.h"
#include "runtime/pipeline/Supervisor.h"
#include "runtime/plan/Services.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/catalog/QueriedFeatures.h"
#include "runtime/store/catalog/Query.h"
#include "runtime/store/export/Convert.h"
#include "runtime/support/Text.h"
#include "tools/ds/Commands.h"
#include "tools/ds/terminal/Listing.h"
#include "tools/ds/terminal/ProgressBar.h"

#include <algorithm>
#include <iostream>

namespace ds {
namespace {

Status prepareRecovery(const std::string &config, const OutputFolder &folder,
                       CompileWorker &compiler, RecoveryOptions &options) {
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

/// False if something is still owed.
bool finishStages(const OutputFolder &output, const RecoveryOptions &options) {
  bool isSound = true;
  auto sumUp = [&](const StageFolder &folder) {
    Expected<PipelineSummary> summary =
        PipelineSummary::read(output, folder.run);
    isSound &= summary && summary->isSound();
    if (!summary)
      return report(summary.error());
    for (const StageSummary &stage : summary->stages)
      if (uint64_t steps = stage.total.steps - stage.total.stepsBeforeRecovery)
        std::cout << "finished " << plural(steps, "step") << " of "
                  << quote(stage.name) << '\n'
                  << std::flush;
    printDiagnostic(summary->describeDebts(output.root));
  };
  Status done =
      recoverStages(output, options.corrected, options.restart, sumUp);
  if (!done)
    report(done.error());
  return done && isSound;
}

struct RecoverCommand {
  std::string output, config;
  bool restart = false;

  void addOptions(CLI::App &app) {
    addOutputFolder(app, output);
    addOption(app, "-c,--config FILE", config,
              "Use this file's services in place of the run's own");
    app.add_flag("--restart", restart,
                 "As if the newest run that has logs had been given --restart");
  }

  int run(const std::vector<std::string> &commandLine) const {
    Communicator comm(commandLine);
    OutputFolder folder{output};
    CompileWorker compiler;
    RecoveryOptions options{.retry = true, .restart = restart};
    Status ready = prepareRecovery(config, folder, compiler, options);
    Expected<FileDescriptor> lock =
        ready && comm.isLead() ? lockOutputFolder(folder) : FileDescriptor();
    if (ready = comm.agree(lock ? ready : lock.error()); !ready)
      return comm.isLead() ? fail(ready.error()) : 0;
    RecoveryResult result = recoverFolder(folder, compiler, options, comm);
    if (!comm.isLead())
      return 0;
    std::cout << "recovered " << plural(result.filesWritten, "step file")
              << '\n'
              << std::flush;
    for (const Path &log : result.keptLogs)
      report({quote(log.native()) +
              " is kept: it has blocks that are in no complete file"});
    // No failure: there is nothing that another try could do for them.
    for (const Error &loss : findLostLiveSteps(folder))
      warn(loss.message);
    bool isSound = finishStages(folder, options);
    if (Expected<Catalog> indexed = readCatalog(folder, UpdateIndex::Yes);
        !indexed)
      return fail(indexed.error());
    return isSound && result.keptLogs.empty() ? 0 : exitFailure;
  }
};

/// `ds ls`, or with a condition, `ds query`.
struct ListCommand {
  bool isQuery = false;
  std::string output, condition, service, group;
  std::string target; ///< A folder for the records.
  bool json = false, records = false;

  void addOptions(CLI::App &app) {
    addOutputFolder(app, output);
    if (isQuery)
      app.add_option("CONDITION", condition,
                     "Such as 'max(T) > 1500 and step >= 100'")
          ->required();
    addOption(app, "--service NAME", service, "Only this service");
    CLI::Option *asJson = app.add_flag(
        "--json", json, "Print all that is known of each step, as JSON");
    if (!isQuery)
      return;
    CLI::Option *byRecord =
        app.add_flag("--records", records,
                     "Print the matching records as CSV, as for 'speed > 3'")
            ->excludes(asJson);
    addOption(app, "-o,--output FOLDER", target,
              "Write them as step files instead")
        ->needs(byRecord);
    addOption(app, "--group NAME", group,
              "Only this group's records, whose names may leave it out")
        ->needs(byRecord);
  }

  int run() const {
    OutputFolder folder{output};
    Expected<Catalog> catalog = readCatalog(folder, UpdateIndex::No);
    if (!catalog)
      return fail(catalog.error());
    if (!records)
      catalog->addLoggedSteps(folder);
    if (!service.empty())
      if (Status found = catalog->keepOnly(service); !found)
        return fail(found.error());
    addQueriedFeatures(*catalog, folder, condition);
    if (records)
      return queryRecords(folder, *catalog, condition, group, target);
    Expected<StepList> steps =
        selectSteps(isQuery ? condition : "1", catalog->steps);
    if (!steps)
      return fail(steps.error());

    if (json)
      printJson(std::cout, folder, *steps);
    else if (isQuery)
      printPaths(std::cout, folder, *steps);
    else
      printServices(std::cout, *steps, catalog->streams);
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

  void addOptions(CLI::App &app) { addOutputFolder(app, output); }

  int run() const {
    Expected<Verification> result = verifyFolder({output});
    if (!result)
      return fail(result.error());
    std::ranges::for_each(result->problems, report);
    if (result->uncheckedFiles > 0)
      warn("there are no checksums for " +
           plural(result->uncheckedFiles, "file") +
           ", which an earlier release wrote and the index lacks");
    if (result->stepsInSeries > 0)
      std::cout << plural(result->stepsInSeries, "step") << " in series, ";
    std::cout << plural(result->stepFiles, "step file") << ", and "
              << plural(result->loggedBlocks, "block") << " in "
              << plural(result->logs, "log") << ": "
              << plural(result->problems.size(), "problem") << '\n';
    return result->problems.empty() ? 0 : exitFailure;
  }
};

struct ConvertCommand {
  std::string input, format, output, service;
  std::vector<std::string> position;
  bool makesSeries = false;

  void addOptions(CLI::App &app) {
    addOutputFolder(app, input);
    app.add_option("--to", format, "The format")
        ->check(CLI::IsMember(foreignFormatNames))
        ->required();
    addOption(app, "-o,--output FOLDER", output,
              "Where to put the services' folders, if not in OUT/FORMAT");
    addOption(app, "--service NAME", service, "Only this service");
    app.add_flag("--series", makesSeries,
                 "One file for all of a service's steps");
    addOption(app, "--position FIELD,...", position,
              "The field with the records' positions, or one for each axis")
        ->allow_extra_args(false)
        ->delimiter(',');
  }

  int run() const {
    ProgressBar bar;
    ConvertRequest request{
        {input},
        ForeignFormat(std::ranges::find(foreignFormatNames, format) -
                      foreignFormatNames.begin()),
        output.empty() ? Path(input) / format : Path(output),
        service,
        position,
        [&](uint64_t doneBytes, uint64_t totalBytes) {
          bar.update(doneBytes, totalBytes);
        },
        makesSeries};
    Expected<ConvertResult> result = convertFolder(request);
    if (!result)
      return fail(result.error());
    std::ranges::for_each(result->warnings, warn);
    std::ranges::for_each(result->failures, report);
    std::cout << "converted " << plural(result->written, "step") << " into "
              << quote(request.output.native());
    if (result->alreadyDone > 0)
      std::cout << "; " << result->alreadyDone << " had already been done";
    std::cout << '\n';
    return result->failures.empty() ? 0 : exitFailure;
  }
};

} // namespace

void addFolderCommands(Commands &commands) {
  commands.add(ListCommand(), "ls", "List services, steps, fields and ranges",
               {"ds ls out --service hot"});
  commands.add(ListCommand{.isQuery = true}, "query",
               "List the steps or records that meet a condition",
               {"ds query out 'max(T) > 1500 and step >= 100'",
                "ds query out 'speed > 3' --records --service indexed"});
  addSeriesCommand(commands);
  commands.add(VerifyCommand(), "verify",
               "Check step files and logs for damage and missing ranks",
               {"ds verify out"});
  commands.add(
      RecoverCommand(), "recover",
      "Turn logs into step files, finish what stages owe, and update the "
      "index",
      {"ds recover out", "mpirun -n 8 ds recover out -c mended.toml"});
  commands.add(ConvertCommand(), "convert",
               "Write step files as VTKHDF, openPMD or netCDF",
               {"ds convert out --to vtkhdf --position x"});
}

} // namespace ds
