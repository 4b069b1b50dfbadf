// What a log holds besides blocks. A run's journal and the index are logs of
// notes alone.
#pragma once

#include "runtime/format/Service.h"
#include "runtime/format/StepEntry.h"

namespace ds::note {

/// The first note of a journal: the services as configured.
struct RunBegan {
  std::vector<Service> services;
  bool sync = true;
  DS_WIRE(services, sync)
};

/// A version that was pushed, and the first output that it applies to.
struct Pushed {
  Service service;
  uint64_t firstOrdinal = 0;
  DS_WIRE(service, firstOrdinal)
};

/// The params as `specialize` left them after an output.
struct Specialized {
  ServiceKey service;
  uint64_t ordinal = 0;
  ParamSet params;
  DS_WIRE(service, ordinal, params)
};

/// What became of a step of a service.
struct Published {
  ServiceKey service;
  int64_t step = 0;
  bool complete = false;
  uint64_t seen = 0, kept = 0;
  uint64_t inputBytes = 0, storedBytes = 0;
  uint64_t blocks = 0, blocksInTap = 0, blocksSpecialized = 0;
  /// The stager stopped before the step had all its ranks.
  bool unfinished = false;
  DS_WIRE(service, step, complete, seen, kept, inputBytes, storedBytes, blocks,
          blocksInTap, blocksSpecialized, unfinished)
};

/// What one tap did between ds_init and ds_finalize.
struct TapReport {
  int32_t rank = 0;
  uint64_t blocks = 0, logged = 0, dropped = 0;
  uint64_t blockedNs = 0; ///< From ds_begin to ds_end, over all blocks.
  uint64_t writer = 0;
  /// False in the note that a stager makes when the tap connects.
  bool finalized = false;
  /// The checksum of its Configured; 0 under `ds run`.
  uint64_t launch = 0;
  DS_WIRE(rank, blocks, logged, dropped, blockedNs, writer, finalized, launch)
};

/// What the stager did. It notes this only if it lives to drain.
struct StagerReport {
  uint64_t generalKernels = 0, specializedKernels = 0;
  uint64_t sharedMemoryBytes = 0, fabricBytes = 0;
  DS_WIRE(generalKernels, specializedKernels, sharedMemoryBytes, fabricBytes)
};

/// The first note in the log of a tap that belongs to no run. It is the same
/// for all ranks of a launch.
struct Configured {
  SourceFile config;
  int32_t ranks = 1;
  std::string launch; ///< The program, and what its launcher calls the job.
  DS_WIRE(config, ranks, launch)
};

/// Recovery has been through this run's logs once.
struct Recovered {};

using Note = std::variant<RunBegan, Pushed, Specialized, Published, TapReport,
                          StagerReport, Configured, Recovered, StepEntry>;

} // namespace ds::note
