// Does what is left to do to blocks, outside the tap: the same work for the
// stager, for recovery and for `ds apply`.
#pragma once

#include "runtime/exec/CompileWorker.h"
#include "runtime/exec/Spool.h"
#include "runtime/jit/Kernel.h"
#include "runtime/jit/Specializer.h"
#include "runtime/mpi/Team.h"
#include "runtime/store/write/StepFile.h"

#include <set>

namespace ds {

/// A service that a block still lacks, and the params of the block's step.
struct OwedService {
  ServiceRef service;
  ParamSet params;

  /// For `part`, which is the head or the tail of the service.
  OwedService narrowedTo(Service part) const;
};

/// Serves one run. Any thread may call it, but only one may publish(). It
/// prints what goes wrong, without repeating itself.
class ServiceRunner {
public:
  ServiceRunner(CompileWorker &compiler, OutputFolder output, std::string run)
      : compiler(compiler), output(std::move(output)), run(std::move(run)) {}

  /// Returns the block with a part for each service that did not fail on it.
  Block apply(Block block, const std::vector<OwedService> &all);

  /// Returns the new parts of `block`, whose fields are `input`. With a
  /// `spool`,
  /// their columns are in that.
  std::vector<Part> apply(const Block &block, const BlockInput &input,
                          const std::vector<OwedService> &owed,
                          Spool *spool = nullptr);

  /// Gives a block that has no parts the output of the step's service, or none
  /// if that fails on it.
  Status applyInto(Block &block, const BlockInput &input,
                   const ServiceStep &step, Spool &spool);

  /// Runs `specialize` on the step's merged features. `latest` is what the last
  /// call returned, and is returned again if this one fails.
  ParamSet specialize(const ServiceStep &step, const ParamSet &latest);
  /// The same, but it returns what was signalled and does not print it.
  Specialization specializeWithSignals(const ServiceStep &step,
                                       const ParamSet &latest);

  /// Writes the step's file. Absent on failure.
  std::optional<note::Published> publish(const ServiceStep &step) {
    return publish(step, run);
  }
  std::optional<note::Published> publish(const ServiceStep &step,
                                         const std::string &runName);

  // The pieces of publish(), for a step that several stagers write.
  Expected<std::vector<AssembledField>> assembleFields(const ServiceStep &step);
  Expected<FeatureSet> mergedFeatures(const ServiceStep &step);
  void notePublished(const ServiceStep &step,
                     const std::vector<AssembledField> &fields,
                     const StepEntry &entry);

  /// The index takes one writer. Where a team publishes, its entries are held
  /// back until every member calls finishIndexing().
  void deferIndexing() { unindexed.emplace(); }
  void finishIndexing(const Team &team);
  /// Or their owner takes them, for an index of its own.
  std::vector<StepEntry> takeUnindexed() {
    return std::exchange(*unindexed, {});
  }

  /// Compiles now what publish() and specialize() will need.
  Status prepare(const Service &service);

  void complain(const std::string &service, const Error &error);
  /// From now on it keeps its first complaint for the caller, and prints none.
  void holdComplaints() { holdsComplaints = true; }
  std::optional<Error> takeComplaint() { return std::exchange(complaint, {}); }

  /// Runs a service on `input` for its cost alone, and says nothing of faults.
  /// Absent if it cannot run. The time leaves out compiling.
  struct Trial {
    Part output;
    double processorSeconds = 0;
  };
  std::optional<Trial> tryOut(const Block &block, const BlockInput &input,
                              const OwedService &owed);

private:
  struct LoadedKernel {
    std::vector<ServiceKey> services;
    std::shared_ptr<const Kernel> code;
    std::map<ServiceKey, Error> failures;
  };

  LoadedKernel kernelFor(const std::vector<OwedService> &owed,
                         const Layout &layout);
  void finishChain(Block &block, const OwedService &owed);
  Expected<std::shared_ptr<const Specializer>>
  specializerFor(const Service &service);
  void retire(const Service &service, int64_t step);
  void index(const StepEntry &entry);
  void printOnce(const std::string &service, const std::string &text);

  CompileWorker &compiler;
  const OutputFolder output;
  const std::string run;

  std::mutex mutex;
  std::map<Bytes, LoadedKernel> kernels;
  std::map<ServiceKey, std::shared_ptr<const Specializer>> specializers;
  std::map<std::string, std::set<std::string>> printed;
  /// So that a step in which no rank put anything still has its datasets.
  std::map<ServiceKey, std::vector<Field>> lastFields;
  std::optional<std::vector<StepEntry>> unindexed;
  std::map<ServiceRef, int64_t> newestCheckpoints;
  bool holdsComplaints = false;
  std::optional<Error> complaint;
};

} // namespace ds
