// Stores each output of a service that has a window as a piece, and makes the
// step file of a window once its pieces are there. All that it knows is in the
// folder, so any later stager, recovery or launch can go on.
#pragma once

#include "runtime/store/write/ReducedStep.h"
#include "runtime/store/write/StepWriter.h"

namespace ds {

class WindowStore {
public:
  WindowStore(OutputFolder output, std::string service);

  /// Those of the folder that have pieces.
  static std::vector<std::string> services(const OutputFolder &output);

  /// Several processes may do this at once. Returns whether a window may now be
  /// ready.
  Expected<bool> add(const std::string &run, const ServiceStep &step,
                     MergedStep merged, FeatureSet features) const;

  struct Published {
    ServiceRef service;
    Expected<StoredStep> file;
    bool isPartial = false;
  };
  /// Writes the windows that have ended, and again those that have gained a
  /// piece. With `isOver`, no more outputs are coming.
  std::vector<Published> publish(bool isOver) const;
  /// Deletes all pieces but those of the run.
  void forgetOthers(const std::string &run) const;

private:
  const OutputFolder output;
  const std::string service;
  const Path folder;
};

} // namespace ds
