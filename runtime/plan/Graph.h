// A run's stages: all that happens to step files once they are published.
#pragma once

#include "runtime/config/Stages.h"
#include "runtime/journal/Notes.h"

namespace ds {

/// An event that starts or stops a stage.
struct Trigger {
  std::string event;
  bool starts = false;
  DS_WIRE(event, starts)
};

struct Stage {
  /// Its name, which steps it takes and how it stores them. Only a chain has
  /// operators.
  Service service;
  std::vector<StageInput> inputs;
  action::Any action;
  Container container;
  std::vector<std::string> signals;
  std::vector<Trigger> triggers;
  /// It decides whether to take a step only once these are past it: those that
  /// signal its triggers, and its inputs if the order of steps matters.
  std::vector<std::string> watched;
  DS_WIRE(service, inputs, action, container, signals, triggers, watched)

  const std::string &name() const { return service.key.name; }
  /// It takes one step at a time, in order.
  bool isSerial() const {
    return service.specializes || service.storesSeries ||
           std::holds_alternative<action::Forward>(action);
  }
  /// The names of all that it reads or watches.
  std::vector<std::string> upstream() const;
};

/// A service of the stagers that a stage reads or watches.
struct SourceService {
  std::string name, stream;
  DS_WIRE(name, stream)
};

struct Graph {
  std::vector<SourceService> sources;
  std::vector<Stage> stages; ///< Each comes after those that it reads.
  std::vector<std::string> unstored;
  Pool pool;          ///< Its `workers` is not 0.
  std::string folder; ///< That of ds.toml, where programs and plugins run.
  DS_WIRE(sources, stages, unstored, pool, folder)

  static Expected<Graph> decoded(ByteSpan bytes);
  /// It has no stages if the run has none.
  static Expected<Graph> of(const note::RunBegan &run);

  /// Null if there is none.
  const Stage *find(std::string_view name) const;
  bool isStored(const std::string &name) const;
  /// Whether it reads or watches `other`, through however many stages.
  bool dependsOn(const Stage &stage, const std::string &other) const;
};

} // namespace ds
