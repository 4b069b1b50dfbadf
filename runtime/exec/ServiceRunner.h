// Does what is left to do to blocks, outside the tap: the same work for the
// stager, for recovery and for `ds apply`.
#pragma once

#include "runtime/exec/ColumnSpill.h"
#include "runtime/exec/CompileWorker.h"
#include "runtime/jit/Kernel.h"
#include "runtime/jit/Specializer.h"
#include "runtime/journal/TrackStore.h"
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

/// What `specialize` needs of a block. Null if it lacks the service's output.
BlockRef onlyFeatures(const Block &block, const Service &service);

/// Serves one run. Any thread may call it. It prints what goes wrong, without
/// repeating itself.
class ServiceRunner {
public:
  /// `state` is OUT/.ds. Large outputs go to nameless files there.
  explicit ServiceRunner(CompileWorker &compiler, Path state = {})
      : compiler(compiler), scratch(std::move(state)), tracks(scratch) {}

  /// Returns the block with a part for each service that did not fail on it.
  Block apply(Block block, const std::vector<OwedService> &all);

  /// Gives a block that has no parts the outputs of the services that do not
  /// fail on `input`. With a `spill`, their columns are in that.
  void applyTo(Block &block, const BlockInput &input,
               const std::vector<OwedService> &owed, ColumnSpill *spill);
  /// Fails if the service cannot run on such fields.
  Status check(const ServiceRef &service, const Layout &layout);

  /// Runs `specialize` on the step's merged features. `latest` is what the last
  /// call gave, and is given again if this one fails. A service that tracks
  /// needs a call after its trial, and another after the second pass.
  Specialization specialize(const ServiceStep &step, const ParamSet &latest);
  Expected<FeatureSet> mergedFeatures(const ServiceStep &step);

  /// Compiles now what mergedFeatures() and specialize() will need.
  Status prepare(const Service &service);

  void complain(const std::string &service, const Error &error);
  void printOnce(const std::string &service, const std::string &text);
  /// From now on it keeps its first complaint for the caller, and prints none.
  /// If `isQuiet`, it prints no note or warning either.
  void holdComplaints(bool isQuiet = false) {
    holdsComplaints = true;
    printsNotes = !isQuiet;
  }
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
  /// With the arrivals last, if the service tracks.
  Expected<FeatureSet> mergeAll(const ServiceStep &step);
  Specialization runSpecializers(const ServiceStep &step,
                                 const ParamSet &latest,
                                 const Expected<FeatureSet> &features);
  void finishChain(Block &block, const OwedService &owed);
  Expected<std::shared_ptr<const Specializer>>
  specializerFor(const Service &service);
  std::vector<Part> makeParts(const Block &block, const BlockInput &input,
                              const std::vector<OwedService> &owed,
                              ColumnSpill *spill);

  CompileWorker &compiler;
  const Path scratch;
  TrackStore tracks;

  std::mutex mutex;
  std::map<Bytes, LoadedKernel> kernels;
  std::map<ServiceKey, std::shared_ptr<const Specializer>> specializers;
  std::map<std::string, std::set<std::string>> printed;
  bool holdsComplaints = false, printsNotes = true;
  std::optional<Error> complaint;
};

} // namespace ds
