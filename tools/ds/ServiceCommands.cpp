// The commands that run services.

#include "runtime/config/Codecs.h"
#include "runtime/config/Reductions.h"
#include "runtime/config/Stages.h"
#include "runtime/launch/Job.h"
#include "runtime/launch/Launch.h"
#include "runtime/offline/Apply.h"
#include "runtime/store/LossyFilter.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"
#include "tools/ds/ApplyInWorkers.h"
#include "tools/ds/Commands.h"
#include "tools/ds/terminal/ProgressBar.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iostream>
#include <sstream>

namespace ds {
namespace {

struct RunCommand {
  std::string config, output, stagers;
  bool restart = false, isStrict = false, isVerbose = false;
  const CLI::App *parser = nullptr;

  void addOptions(CLI::App &app) {
    addConfigOptions(app, config, output);
    addOption(app, "--stagers N", stagers,
              "The number of stagers, or per-node");
    addRestartFlag(app, restart);
    app.add_flag("--strict", isStrict,
                 "Stop the command at the first step that is not stored whole");
    app.add_flag("--verbose", isVerbose,
                 "Also say in the summary which kernels were compiled");
    parser = app.allow_extras();
  }

  int run(const Words &commandLine) const {
    auto dashes = std::ranges::find(commandLine, "--");
    Words command(dashes + (dashes != commandLine.end()), commandLine.end());
    if (command.empty())
      return misuse({"`ds run` needs a command after --, as in `ds run -- "
                     "mpirun ./app`"});
    if (Words strayWords = parser->remaining(); !strayWords.empty())
      return misuse({"`ds run` has no option " + quote(strayWords.front())});
    uint32_t count = onePerNode;
    const char *end = stagers.data() + stagers.size();
    if (!stagers.empty() && stagers != "per-node" &&
        (std::from_chars(stagers.data(), end, count).ptr != end || count < 1 ||
         count > maxStagers))
      return misuse({"--stagers takes a number from 1 to " +
                     std::to_string(maxStagers) + ", or per-node"});
    Expected<Config> loaded = loadConfig(config, output);
    if (loaded && !stagers.empty())
      loaded->staging.stagers = count;
    if (loaded && restart)
      loaded->restart = true;
    Expected<int> status = loaded
                               ? runJob(*loaded, command, {isStrict, isVerbose})
                               : loaded.error();
    return status ? *status : fail(status.error());
  }
};

/// What `ds apply -c` is to run.
struct ConfiguredService {
  Config config;
  ServiceConfig chain;
  std::optional<StageConfig> stage; ///< What follows the chain, in workers.
};

Expected<ConfiguredService> findService(Config config,
                                        const std::string &name) {
  std::vector<ServiceConfig> chains = config.services;
  std::optional<StageConfig> last;
  Words names = transformed(chains, &ServiceConfig::name);
  for (const StageConfig &stage :
       config.pipeline ? config.pipeline->stages : std::vector<StageConfig>()) {
    const std::string &own = names.emplace_back(stage.service.name);
    if ((own == name || own == name + joinSuffix) &&
        (stage.inputs.size() > 1 ||
         std::holds_alternative<action::Forward>(stage.action)))
      return errorAt(stage.origin,
                     "`ds apply` reads one input and writes files, so it "
                     "cannot join or forward as " +
                         quote(name) + " does");
    if (std::holds_alternative<action::Chain>(stage.action))
      chains.emplace_back(stage.service).input = stage.inputs[0].folder;
    else if (own == name)
      last = stage;
  }
  if (last && last->inputs[0].folder != name + chainSuffix)
    chains.push_back({.name = name + chainSuffix,
                      .input = last->inputs[0].folder,
                      .sync = false});
  auto found = std::ranges::find(chains, last ? name + chainSuffix : name,
                                 &ServiceConfig::name);
  if (found == chains.end())
    return Error{quote(config.file.path) + " has no service " + quote(name) +
                 didYouMean(name, names)};
  return ConfiguredService{std::move(config), *found, last};
}

struct ApplyCommand {
  ServiceOptions service;
  std::vector<std::string> words;
  std::string output, like, config, compression;
  double errorBound = 0;
  InputRequest input;
  std::optional<ConfiguredService> configured;

  void addOptions(CLI::App &app) {
    app.add_option("FILE", words,
                   "Operators (std:NAME or FILE.ds), then HDF5 files (one for "
                   "each step), logs or output folders")
        ->required();
    addOption(app, "-o,--output OUT", output,
              "The output folder; with -c, the configuration's by default");
    addOption(app, "--service NAME", service.name,
              "The service's name, if not the last operator's");
    addOption(app, "--input NAME", input.name,
              "The stream or service to read, if logs or folders hold several");
    addOption(app, "--group PATH", input.options.group,
              "The group to take, or where the datasets are in another "
              "program's HDF5 file");
    app.add_flag(
        "--grids", input.options.allGrids,
        "Read datasets of one or two dimensions as grids, not records");
    app.add_flag("--ignore-ghosts", input.options.ignoresGhosts,
                 "Stencils read the stored grid alone, and its nearest cell "
                 "past the edge");
    app.add_option("--compression", compression, "Of the files written")
        ->check(CLI::IsMember(codecNames()));
    addOption(app, "--error BOUND", errorBound,
              "How far sz3 or zfp may change a value")
        ->needs("--compression");
    service.addOptions(app);
    addOption(app, "--like PATH", like,
              "In place of operators, make each step as this step file or "
              "service's folder records")
        ->excludes("-D", "--lag", "--bind", "--keep", "--slice");
    addOption(app, "-c,--config FILE", config,
              "In place of operators, run the --service of this file")
        ->needs("--service")
        ->excludes("--like", "--bind", "--keep", "--slice");
  }

  Status setCompression(ServiceConfig &stored) const {
    if (stored.storesSeries)
      return Error{"a series cannot be compressed, so leave out --compression"};
    std::vector<std::string> names = codecNames();
    FieldCodec codec{
        std::string(FieldCodec::theRest),
        Compression(std::ranges::find(names, compression) - names.begin()),
        errorBound};
    stored.codecs.clear();
    stored.compression = codec.isLossy() ? Compression::None : codec.kind;
    if (!codec.isLossy())
      return errorBound == 0 ? Status()
                             : Error{quote(compression) +
                                     " loses nothing, so it takes no --error"};
    if (!(errorBound > 0 && std::isfinite(errorBound)))
      return Error{quote(compression) +
                   " needs an --error above 0, as in --error 1e-4"};
    if (stored.alsoVtkHdf || (configured && configured->stage &&
                              action::isCollective(configured->stage->action)))
      return Error{"a service with 'vtkhdf', 'sort', 'partition' or 'index' "
                   "cannot use " +
                   quote(compression)};
    stored.codecs = {codec};
    Status found = hdf5::LossyFilter::check(codec.kind);
    return found ? found
                 : Error{"--compression needs " + found.error().message};
  }

  Expected<ApplyRequest> makeRequest() {
    Expected<ServiceConfig> given = service.parse();
    if (!given)
      return given.error();
    ApplyRequest request{*given, input, output, {}, like};
    if (!config.empty()) {
      Expected<Config> loaded = loadConfig(config, output);
      auto found = loaded ? findService(*loaded, service.name) : loaded.error();
      if (!found)
        return found.error();
      configured = std::move(*found);
      request.service = configured->chain;
      appendAll(request.service.params, given->params);
      if (given->lag)
        request.service.lag = given->lag;
      request.input.preferredName = request.service.input;
      request.folder = loaded->folder;
      if (output.empty())
        request.output = loaded->output;
    }
    ServiceConfig &stored = configured && configured->stage
                                ? configured->stage->service
                                : request.service;
    if (Status set = compression.empty() ? Status() : setCompression(stored);
        !set)
      return set.error();
    request.input.options.kept = request.service.keep.value_or(Words());
    return request;
  }

  int runInWorkers(const ApplyRequest &request,
                   const Communicator &comm) const {
    if (comm.size() > 1)
      return comm.isLead()
                 ? misuse({quote(service.name) +
                           " starts its own workers, so run `ds apply` as one "
                           "process"})
                 : 0;
    Expected<uint64_t> steps =
        applyInWorkers(configured->config, *configured->stage, request);
    if (!steps)
      return fail(steps.error());
    std::cout << "ds: wrote " << plural(*steps, "step") << " to "
              << quote((request.output / service.name).native()) << '\n';
    return 0;
  }

  int run(const std::vector<std::string> &commandLine) {
    for (const std::string &word : words)
      if (word.starts_with("std:") ||
          (word.ends_with(".ds") && !std::filesystem::is_directory(word)))
        service.operators.push_back(word);
      else
        input.paths.emplace_back(word);
    if (!like.empty() && !service.operators.empty())
      return misuse(
          {"--like runs the operators that were recorded, so leave out " +
           quote(service.operators.front())});
    if (!config.empty() && !service.operators.empty())
      return misuse({"-c runs the service's own operators, so leave out " +
                     quote(service.operators.front())});
    if (!(like + config).empty() && !service.isEmpty())
      return misuse({"with --like or -c, the service has its own reduction"});
    if (output.empty() && config.empty())
      return misuse({"--output is required"});
    if ((service.isEmpty() && (like + config + service.name).empty()) ||
        input.paths.empty())
      return misuse(
          {"`ds apply` needs an operator (std:NAME or FILE.ds) and "
           "an input file; with no operator, name the result with --service"});
    Expected<ApplyRequest> request = makeRequest();
    if (!request)
      return fail(request.error());
    Communicator comm(commandLine);
    if (configured && configured->stage)
      return runInWorkers(*request, comm);
    ProgressBar bar;
    if (comm.isLead())
      request->onProgress = [&](uint64_t doneBytes, uint64_t totalBytes) {
        bar.update(doneBytes * comm.size(), totalBytes * comm.size());
      };
    Expected<ApplyResult> result = applyService(*request, comm);
    if (!comm.isLead())
      return 0;
    if (!result)
      return fail(result.error());
    RunSummary summary{.output = request->output};
    for (const note::Published &step : result->written)
      summary.services[step.service.name].add(step);
    for (const auto &[name, written] : summary.services)
      summary.addSeries(name, "apply-");
    if (!result->written.empty())
      std::cout << summary.render();
    if (result->alreadyDone > 0)
      std::cout << "ds: " << plural(result->alreadyDone, "step")
                << " had already been done\n";
    return summary.whole() ? 0 : exitFailure;
  }
};

} // namespace

void ServiceOptions::addOptions(CLI::App &app) {
  addOption(app, "-D NAME=VALUE", params,
            "Give a param a TOML value, such as lo=[0,0,0]")
      ->allow_extra_args(false);
  addOption(app, "--bind INPUT=FIELD,...", bindings,
            "Read an input from another field, or from several")
      ->allow_extra_args(false);
  addOption(app, "--keep FIELD,...", keep, "Store only these fields")
      ->allow_extra_args(false)
      ->delimiter(',');
  addOption(app, "--slice SLICE", slice,
            "Take only this of each grid, such as '::2, :, 64'");
  addOption(app, "--lag N", lag,
            "After how many outputs new params hold; 0 for the same output")
      ->check(CLI::Range(0U, maxLag));
  reductions.addTo(app);
}

Expected<ServiceConfig> ServiceOptions::parse() const {
  ServiceConfig service{.name = name, .input = input, .lag = lag};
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
    std::vector<std::string> fields;
    std::istringstream list(text.substr(equals + 1));
    for (std::string field; std::getline(list, field, ',');)
      fields.push_back(field);
    service.bindings.push_back({text.substr(0, equals), fields});
  }
  if (!keep.empty())
    service.keep = keep;
  Expected<Slice> cut = slice.empty() ? Slice() : Slice::parse(slice);
  if (!cut)
    return cut.error();
  service.slice = std::move(*cut);
  Expected<Reduction> reduction = reductions.parse();
  if (!reduction)
    return reduction.error();
  service.reduction = std::move(*reduction);
  return service;
}

void addServiceCommands(Commands &commands) {
  commands.add(RunCommand(), "run",
               "Run the command after -- with a staging area",
               {"ds run -- mpirun -n 64 ./simulation",
                "ds run -c hot.toml --stagers per-node -- srun ./simulation"});
  commands.add(ApplyCommand(), "apply", "Run operators on HDF5 files",
               {"ds apply std:box out/atoms -o boxed -D 'hi=[1,1,1]'",
                "ds apply energy.ds hottest.ds frame*.h5 -o out",
                "ds apply -c ds.toml --service hot out/atoms"});
}

} // namespace ds
