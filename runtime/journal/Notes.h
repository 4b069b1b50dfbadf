// What a log holds besides blocks. A run's journal and the index are logs of
// notes alone.
#pragma once

#include "runtime/model/Reconfiguration.h"
#include "runtime/model/Service.h"
#include "runtime/model/StepEntry.h"

namespace ds::note {

/// The first note of a journal: the services as configured.
struct RunBegan {
  std::vector<Service> services;
  bool sync = true;
  Bytes graph; ///< The stages downstream of them, encoded; empty if none.
  /// The name of the first run that its `ds run` or lone stager began. Each
  /// later launch of the application has a run of its own.
  std::string job;
  bool follows = false; ///< The folder had an earlier run.
  DS_WIRE(services, sync, graph, job, follows)
};

/// A command, and how things stood before it.
struct Undo {
  Reconfiguration command;
  bool changedCode = false;
  std::optional<Service> service;
  std::optional<PlannedService> planned;
  ParamSet overwritten;
  DS_WIRE(command, changedCode, service, planned, overwritten)
};

/// What a switch did to one service.
struct Change {
  PlannedService planned;       ///< As it is afterwards.
  std::optional<Service> added; ///< If this version is new.
  ParamSet assigned;            ///< The params that were given values.
  bool removed = false;
  /// The outputs that were held for it are owed to it, from this one on.
  std::optional<uint64_t> wokenFrom;
  std::string text;  ///< For people: "lo = [0, 0, 1]".
  std::string cause; ///< "ds set", "the event 'crack'", "placement".
  /// These three let a later stager go on with `ds push` and `ds rollback`.
  std::optional<std::vector<ParamAssignment>> assignments;
  std::optional<Undo> undo;
  bool rollsBack = false;
  /// The step at which the job itself brought it about, and would again; -1 for
  /// a command.
  int64_t causeStep = -1;
  /// From an earlier launch: the params as `specialize` had left them 1, 2, ...
  /// `lag` outputs before.
  std::vector<ParamSet> earlierParams;
  DS_WIRE(planned, added, assigned, removed, wokenFrom, text, cause,
          assignments, undo, rollsBack, causeStep, earlierParams)

  bool isCommand() const { return undo || rollsBack; }
};

/// Changes to a stream's services, and the first output that they apply to.
struct Switched {
  std::string stream;
  uint64_t firstOrdinal = 0;
  std::vector<Change> changes;
  int64_t previousStep = -1; ///< Of the output before that one, if any.
  int64_t unixMs = 0;
  /// With no `changes`, it differs from the last in events, or in params that
  /// `specialize` has set.
  std::optional<Plan> plan;
  /// It repeats what an earlier launch did, and so much is left to repeat.
  bool isReplay = false;
  std::vector<Switched> upcoming;
  DS_WIRE(stream, firstOrdinal, changes, previousStep, unixMs, plan, isReplay,
          upcoming)
};

/// The params as `specialize` left them after an output.
struct Specialized {
  ServiceKey service;
  uint64_t ordinal = 0;
  ParamSet params;
  /// The events that it signalled, to a stager that was to raise them.
  std::vector<std::string> signals;
  int64_t step = -1;
  DS_WIRE(service, ordinal, params, signals, step)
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

/// Where a tap's process came from. With no collective call, that is all there
/// is to tell a rank that is late from one of the next launch.
struct Origin {
  std::string parent;        ///< Its host and process id.
  int64_t bornMs = 0;        ///< Unix time, as is
  int64_t initializedMs = 0; ///< that of ds_init.
  DS_WIRE(parent, bornMs, initializedMs)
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
  /// In a stager's note: which it is, and how many restarts came before it.
  uint32_t stager = 0, restarts = 0;
  int32_t ranks = 0;
  Origin origin;
  DS_WIRE(rank, blocks, logged, dropped, blockedNs, writer, finalized, launch,
          stager, restarts, ranks, origin)
};

/// What the stager did. It notes this only if it lives to drain.
struct StagerReport {
  uint64_t generalKernels = 0, specializedKernels = 0;
  uint64_t sharedMemoryBytes = 0, fabricBytes = 0;
  DS_WIRE(generalKernels, specializedKernels, sharedMemoryBytes, fabricBytes)
};

/// The first note in the log of a tap that no stager has admitted to a run. But
/// for `origin`, it is the same for all ranks of a launch.
struct Configured {
  SourceFile config;
  int32_t ranks = 1;
  std::string launch; ///< The program, and what its launcher calls the job.
  std::string job;    ///< As in RunBegan; empty outside `ds run`.
  Origin origin;
  DS_WIRE(config, ranks, launch, job, origin)
};

/// An event, or a change that concerns no one service.
struct Happened {
  std::string event; ///< Empty if it is no event.
  std::string text;
  int64_t step = -1; ///< That its sender had reached, if it has one.
  int64_t unixMs = 0;
  DS_WIRE(event, text, step, unixMs)
};

/// Recovery has been through this run's logs once.
struct Recovered {};

/// A stream is open, and no stager need look again at the outputs before `end`.
struct CommitWatermark {
  std::string stream;
  int32_t ranks = 0;
  uint64_t end = 0;
  int64_t lastStep = -1; ///< Of the output before that one, if any.
  DS_WIRE(stream, ranks, end, lastStep)
};

/// A step goes on without some rank, whose block may yet reach a log.
struct Overdue {
  std::string stream;
  int64_t step = 0;
  DS_WIRE(stream, step)
};

/// New stagers have taken over the run.
struct Restarted {
  int64_t unixMs = 0;
  DS_WIRE(unixMs)
};

/// The schedulers from now on.
struct Rescheduled {
  std::vector<std::string> policies;
  std::vector<OperatorSource> files; ///< Of those that name one, in order.
  DS_WIRE(policies, files)
};

/// A rank has signalled an event that needs all of them.
struct Arrived {
  std::string event;
  int32_t rank = 0;
  DS_WIRE(event, rank)
};

/// Which of the run's outputs a step is, whether or not any service took it.
struct Counted {
  std::string stream;
  uint64_t ordinal = 0;
  int64_t step = 0;
  DS_WIRE(stream, ordinal, step)
};

/// How many followers of a live service the next stagers are to expect.
struct Followed {
  std::string service;
  uint16_t followers = 0;
  DS_WIRE(service, followers)
};

using Note = std::variant<RunBegan, Switched, Specialized, Published, TapReport,
                          StagerReport, Configured, Recovered, StepEntry,
                          Happened, CommitWatermark, Overdue, Restarted,
                          Rescheduled, Arrived, Counted, Followed>;

} // namespace ds::note
