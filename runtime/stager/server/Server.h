// The stager: one loop that feeds the state machines, and threads for the work
// that they ask for.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/mpi/Communicator.h"

namespace ds {

struct ServerOptions {
  /// A run that has been begun in the output folder, whose lock is held.
  std::string run;
  /// Becomes readable when the stager should drain and stop.
  std::vector<int> stopDescriptors;
  /// Also stop once every rank has come and gone.
  bool stopWhenRanksLeave = false;
  /// The run has had stagers, which have been ended.
  bool takesOver = false;
};

/// Every member of the communicator is a stager. Returns once everything
/// offered is in a step file or a log.
Status serve(const Config &config, const ServerOptions &options,
             const Communicator &comm);

} // namespace ds
