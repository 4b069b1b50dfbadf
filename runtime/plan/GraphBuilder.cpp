#include "runtime/plan/GraphBuilder.h"

#include "runtime/mpi/Presence.h"
#include "runtime/plan/Fusion.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

bool isChain(const Stage &stage) {
  return std::holds_alternative<action::Chain>(stage.action);
}

bool maySignal(const Service &service, const std::string &event) {
  auto names = [&](const SourceFile &file) {
    return file.text.find('"' + event + '"') != std::string::npos;
  };
  return service.specializes &&
         std::ranges::any_of(service.program.operators, [&](const auto &op) {
           return names(op.file) || std::ranges::any_of(op.includes, names);
         });
}

class GraphBuilder {
public:
  GraphBuilder(const Config &config, std::vector<Service> staged,
               std::vector<Service> &services, CompileWorker &compiler)
      : config(config), services(services), compiler(compiler),
        graph{.unstored = config.pipeline->unstored,
              .pool = config.pipeline->pool,
              .folder = absolutePath(config.folder / ".")} {
    for (size_t i = 0; i < staged.size(); ++i) {
      const StageConfig &stage = config.pipeline->stages[i];
      graph.stages.push_back({std::move(staged[i]), stage.inputs, stage.action,
                              stage.container, stage.signals});
      origins[graph.stages.back().name()] = stage.origin;
    }
  }

  Expected<Graph> build() {
    for (const std::string &name : config.pipeline->unstored)
      fuseIntoReaders(name);
    for (Stage &stage : graph.stages)
      if (Status sound = finish(stage); !sound)
        return sound.error();
    if (Status sound = inheritEssential(); !sound)
      return sound.error();
    listSources();
    if (Status sound = sizePool(); !sound)
      return sound.error();
    return std::move(graph);
  }

private:
  Error mistake(const Stage &stage, const std::string &what) {
    return errorAt(origins[stage.name()], quote(stage.name()) + " " + what);
  }

  bool hasEvents(const std::string &name) const {
    return std::ranges::any_of(config.events, [&](const EventConfig &event) {
      return std::ranges::count(event.reconfigurations, name,
                                &Reconfiguration::service);
    });
  }

  bool isStartedOrStopped(const std::string &name) const {
    for (const EventConfig &event : config.events)
      for (const Reconfiguration &reconfiguration : event.reconfigurations)
        if (reconfiguration.service == name &&
            reconfiguration.action != Reconfiguration::Action::Set)
          return true;
    return false;
  }

  /// A tap hears of an event, or of new params, some steps later than a stage.
  bool keepsItsTiming(const Stage &reader, bool wouldRunInTaps) const {
    return !isStartedOrStopped(reader.name()) &&
           !(wouldRunInTaps && reader.service.specializes &&
             reader.service.lag == 0);
  }

  auto findService(const std::string &name) const {
    return std::ranges::find_if(
        services, [&](const Service &each) { return each.key.name == name; });
  }

  void fuseIntoReaders(const std::string &name) {
    const Stage *writer = graph.find(name);
    // A service that asks for workers gets them.
    if ((writer && !isChain(*writer)) || hasEvents(name) ||
        name.ends_with(chainSuffix))
      return;
    const Service first = writer ? writer->service : *findService(name);
    std::vector<std::pair<Stage *, Service>> readers;
    for (Stage &stage : graph.stages) {
      if (!std::ranges::count(stage.inputs, name, &StageInput::producer))
        continue;
      std::optional<Service> whole =
          isChain(stage) && keepsItsTiming(stage, !writer)
              ? fuseServices(first, stage.service, compiler)
              : std::nullopt;
      // Each copy of a `specialize` would send its signals.
      if (!whole || (first.specializes && !readers.empty()))
        return;
      readers.emplace_back(&stage, std::move(*whole));
    }
    for (auto &[stage, whole] : readers) {
      stage->inputs = writer ? writer->inputs : std::vector<StageInput>();
      stage->service = whole;
      if (!writer)
        services.push_back(std::move(whole));
    }
    if (!writer)
      services.erase(findService(name));
    std::erase_if(graph.stages, [&](const Stage &stage) {
      return stage.name() == name || stage.inputs.empty();
    });
    std::erase(graph.unstored, name);
  }

  Status finish(Stage &stage) {
    const Service &service = stage.service;
    for (auto [key, isSet] :
         {std::pair("ranks", !service.selection.ranks.ranges.empty()),
          {"history", service.selection.history > 0},
          {"place", service.place != Placement::Auto},
          {"ghosts", service.keepsGhosts},
          {"lag", service.lag > 1}})
      if (isSet)
        return mistake(stage, "runs in workers, on whole steps, so " +
                                  quote(key) + " cannot apply to it");
    Container &container = stage.container;
    if (stage.isSerial()) {
      if (std::max(container.workers, container.fewestWorkers) > 1)
        return mistake(stage,
                       "takes its steps in order, and so has one worker");
      container.mostWorkers = 1;
    }
    // A program brings its own MPI, if the user says how to start it.
    if (!hasMpi && container.isMpi &&
        (graph.pool.launcher.empty() ||
         !std::holds_alternative<action::Program>(stage.action))) {
      if (std::max(container.workers, container.fewestWorkers) > 1)
        return mistake(stage, "has several MPI workers, which " + needsMpi());
      container.mostWorkers = 1;
    }
    if (container.workers == 0)
      container.workers =
          std::clamp(container.isMpi ? config.staging.stagers : 1,
                     container.fewestWorkers, container.mostWorkers);
    if (stage.isSerial() || service.selection.every > 1)
      for (const StageInput &input : stage.inputs)
        stage.watched.push_back(input.producer);
    for (const EventConfig &event : config.events)
      for (const Reconfiguration &reconfiguration : event.reconfigurations) {
        if (reconfiguration.service != stage.name())
          continue;
        if (!reconfiguration.params.empty() || reconfiguration.outputs)
          return mistake(stage, "runs in workers, so the event " +
                                    quote(event.name) +
                                    " can only start or stop it");
        stage.triggers.push_back(
            {event.name,
             reconfiguration.action == Reconfiguration::Action::Resume});
        watchSignallers(stage, event.name);
      }
    return {};
  }

  void watchSignallers(Stage &stage, const std::string &event) {
    for (const Service &service : services)
      if (maySignal(service, event))
        stage.watched.push_back(service.key.name);
    for (const Stage &other : graph.stages)
      if ((maySignal(other.service, event) ||
           std::ranges::count(other.signals, event) > 0) &&
          &other != &stage && !graph.dependsOn(other, stage.name()))
        stage.watched.push_back(other.name());
  }

  Status inheritEssential() {
    for (Stage &stage : graph.stages)
      for (const Stage &other : graph.stages) {
        if (other.container.isEssential != false ||
            !graph.dependsOn(stage, other.name()))
          continue;
        if (stage.container.isEssential == true)
          return mistake(stage, "is essential, but depends on " +
                                    quote(other.name()) + ", which is not");
        stage.container.isEssential = false;
      }
    return {};
  }

  void listSources() {
    for (const Service &service : services)
      if (std::ranges::any_of(graph.stages, [&](const Stage &stage) {
            return graph.dependsOn(stage, service.key.name);
          }))
        graph.sources.push_back({service.key.name, service.input});
  }

  Status sizePool() {
    uint64_t needed = 0;
    std::vector<std::string> shares;
    for (const Stage &stage : graph.stages) {
      needed += stage.container.workers;
      shares.push_back(std::to_string(stage.container.workers) + " for " +
                       quote(stage.name()));
    }
    if (graph.pool.workers == 0)
      graph.pool.workers = std::min<uint64_t>(needed, maxWorkers);
    if (needed <= graph.pool.workers)
      return {};
    return errorAt(config.pipeline->poolOrigin,
                   "the pipeline has " + plural(graph.pool.workers, "worker") +
                       ", but its stages start with " + std::to_string(needed) +
                       ": " + join(shares));
  }

  const Config &config;
  std::vector<Service> &services;
  CompileWorker &compiler;
  Graph graph;
  std::map<std::string, std::string> origins;
};

} // namespace

Expected<Graph> buildGraph(const Config &config, std::vector<Service> staged,
                           std::vector<Service> &services,
                           CompileWorker &compiler) {
  return GraphBuilder(config, std::move(staged), services, compiler).build();
}

} // namespace ds
