// Checks what commands and the placers want changed, and hands it to the
// protocol. Slow checks run on other threads, while the job goes on.
#pragma once

#include "runtime/stager/planner/CostEstimator.h"
#include "runtime/stager/planner/Events.h"

namespace ds {

class Control {
public:
  Control(const Config &config, StagerProtocol &protocol,
          CompileWorker &compiler, ServiceRunner &runner,
          WorkerThread &compiling)
      : config(config), protocol(protocol), compiler(compiler), runner(runner),
        compiling(compiling) {}

  /// Returns whether it is new.
  bool noteLayout(const std::string &stream, const Layout &layout);

  void push(const message::Push &push, const Done &done);
  void amend(const Reconfiguration &reconfiguration, const Done &done);
  struct Scheduler {
    std::shared_ptr<PullScheduler> stack;
    bool usesPhases = false;
  };
  void makeScheduler(const message::Reschedule &wanted,
                     std::function<void(Expected<Scheduler>)> then);

  /// At the end, warns of those for streams that never came.
  void checkPriorities() const;

  /// These two are for the lead, whose ranks stand for all.
  void observe(const StepRecord &record);
  void noteProfile(const std::string &stream, Profile profile) {
    estimators[stream].noteProfile(std::move(profile));
  }

private:
  Status checkPlace(const Reconfiguration &reconfiguration,
                    const std::string &stream, const std::string &group);

  const Config &config;
  StagerProtocol &protocol;
  CompileWorker &compiler;
  ServiceRunner &runner;
  WorkerThread &compiling;
  std::map<std::string, std::vector<Layout>> layouts; ///< By stream.
  std::map<std::string, CostEstimator> estimators;
};

} // namespace ds
