#include "runtime/plan/Services.h"

#include "runtime/journal/Log.h"
#include "runtime/plan/GraphBuilder.h"
#include "runtime/reduce/Bins.h"
#include "runtime/store/LossyFilter.h"
#include "runtime/store/Restart.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>

namespace ds {
namespace {

Expected<Service> loadService(const ServiceConfig &config, const Path &folder,
                              CompileWorker &compiler) {
  Expected<std::vector<OperatorSource>> operators =
      loadOperators(config.operators, folder);
  if (!operators)
    return operators.error();
  for (const FieldCodec &codec : config.codecs)
    if (Status found =
            codec.isLossy() ? hdf5::LossyFilter::check(codec.kind) : Status();
        !found)
      return Error{"the service " + quote(config.name) + " needs " +
                   found.error().message};
  std::string warnings;
  Expected<Service> service =
      checkService({.key = {config.name, 1},
                    .input = config.input,
                    .program = {config.name, std::move(*operators),
                                config.bindings, config.keep, config.keepOrigin,
                                config.slice, config.sliceOrigin, config.group,
                                config.groupOrigin, config.reduction},
                    .assignments = config.params,
                    .place = config.place.kind,
                    .lag = config.lag.value_or(0),
                    .sync = config.sync,
                    .compression = config.compression,
                    .keepLast = config.keepLast,
                    .alsoVtkHdf = config.alsoVtkHdf,
                    .splitAfter = config.place.splitAfter,
                    .overhead = config.overhead,
                    .selection = config.selection,
                    .keepsGhosts = config.keepsGhosts,
                    .hasLagZero = config.lag == 0U,
                    .storesSeries = config.storesSeries,
                    .codecs = config.codecs,
                    .storesInMemory = config.storesInMemory,
                    .readers = config.readers},
                   compiler, warnings);
  printDiagnostic(warnings);
  if (Status bounded =
          service ? checkBounds(config.reduction, service->params) : Status();
      !bounded)
    return bounded.error();
  if (service && service->specializes && service->hasLagZero &&
      (config.place.kind == Placement::Tap ||
       config.place.kind == Placement::Split))
    warn("the service " + quote(config.name) +
         " has lag = 0, so it runs in the stager whatever its 'place'");
  if (service && config.place.kind == Placement::Split)
    if (auto length = service->headLength(service->splitAfter); !length)
      return errorAt(config.placeOrigin, length.error().message);
  return service;
}

/// A grid that is stored whole keeps its ghosts if the job has a stencil for
/// it, so that the stencil gives the same on the file as on the stream.
void keepGhostsForStencils(std::vector<Service> &services,
                           const std::vector<Stage> &stages) {
  for (Service &whole : services) {
    auto readsStream = [&](const Service &other) {
      return other.reach > 0 && other.input == whole.input;
    };
    auto readsFile = [&](const Stage &stage) {
      return stage.service.reach > 0 &&
             stage.inputs[0].producer == whole.key.name;
    };
    if (whole.storesWhole() && (std::ranges::any_of(services, readsStream) ||
                                std::ranges::any_of(stages, readsFile)))
      whole.keepsGhosts = true;
  }
}

/// An event's mistake should not wait for the event to show.
Status checkEvents(const Config &config, const Service &service) {
  ParamSet params = service.params;
  for (const EventConfig &event : config.events)
    for (const Reconfiguration &reconfiguration : event.reconfigurations)
      for (const ParamAssignment &assignment : reconfiguration.params)
        if (reconfiguration.service == service.key.name)
          if (Status assigned = assign(params, assignment); !assigned)
            return assigned;
  return {};
}

} // namespace

Expected<Service> checkService(Service draft, CompileWorker &compiler,
                               std::string &warnings) {
  if (!draft.storesWhole() || !draft.program.bindings.empty()) {
    Expected<CheckedProgram> checked = compiler.check(draft.program);
    if (!checked)
      return checked.error();
    warnings += checked->warnings;
    draft.program = std::move(checked->program);
    const Reduction &reduction = draft.program.reduction;
    if (!reduction.track && !checked->firstOrigin.empty())
      return errorAt(checked->firstOrigin,
                     "first() needs a service that has 'track'");
    if (reduction.track && (draft.lag > 1 || draft.hasLagZero))
      return errorAt(reduction.origin,
                     "with 'track', each output needs what the one before it "
                     "has selected, so 'lag' is 1; leave it out");
    // With `lag`, the first outputs are to use the configured values.
    draft.params = draft.lag > 0 && !reduction.track
                       ? confirmed(checked->params)
                       : checked->params;
    if (reduction.track)
      draft.lag = 1;
    draft.specializes = checked->specializes;
    draft.reach = checked->reach;
    draft.facts = std::move(checked->facts);
  }
  for (const ParamAssignment &assignment : draft.assignments)
    if (Status assigned = assign(draft.params, assignment); !assigned)
      return assigned.error();
  return draft;
}

Expected<note::RunBegan> checkServices(const Config &config,
                                       CompileWorker &compiler) {
  std::vector<std::string> failures;
  auto passes = [&](const Status &sound) {
    std::string text = sound ? "" : sound.error().render("ds");
    if (text.ends_with('\n'))
      text.pop_back();
    if (!sound && std::ranges::count(failures, text) == 0)
      failures.push_back(text);
    return bool(sound);
  };
  auto load = [&](const ServiceConfig &wanted, std::vector<Service> &to) {
    Expected<Service> service = loadService(wanted, config.folder, compiler);
    if (passes(service ? checkEvents(config, *service) : service.error()))
      to.push_back(std::move(*service));
  };
  note::RunBegan result{.sync = config.sync};
  for (const ServiceConfig &each : config.services)
    load(each, result.services);
  std::vector<Stage> stages;
  if (config.pipeline) {
    std::vector<Service> staged;
    for (const StageConfig &stage : config.pipeline->stages) {
      ServiceConfig wanted = stage.service;
      wanted.input = stage.inputs.front().folder;
      load(wanted, staged);
    }
    Expected<Graph> graph =
        failures.empty()
            ? buildGraph(config, std::move(staged), result.services, compiler)
            : Graph();
    if (!graph)
      return graph.error();
    if (!graph->stages.empty())
      result.graph = encode(*graph);
    stages = std::move(graph->stages);
    // Fusion can make a param's name ambiguous.
    for (const Service &service : result.services)
      passes(checkEvents(config, service));
  }
  keepGhostsForStencils(result.services, stages);
  if (!failures.empty())
    return Error{join(failures, "\n"), /*located=*/true};
  return result;
}

Expected<std::string> beginRun(const OutputFolder &output,
                               note::RunBegan services, bool restarts,
                               std::string run) {
  if (services.job.empty())
    services.job = run;
  std::vector<std::string> runs = output.runNames();
  services.follows = !runs.empty() && runs.front() < run;
  if (Status marked = restarts ? markAsRestart(output, run) : Status(); !marked)
    return marked.error();
  if (!services.graph.empty())
    if (Status made = makeFolders(output.stagesFolder(run)); !made)
      return made.error();
  LogWriter journal(output.journal(run));
  // Twice, since nothing of the run can be recovered without it.
  for (bool sync : {false, true})
    if (Status written = journal.append(services, sync); !written)
      return written.error();
  return run;
}

} // namespace ds
