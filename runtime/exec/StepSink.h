// Where finished steps go: each to its file, which is entered in the index or
// moved into a series, and which may then retire older ones.
#pragma once

#include "runtime/exec/ServiceRunner.h"
#include "runtime/mpi/Communicator.h"
#include "runtime/store/series/SeriesWriter.h"
#include "runtime/store/write/WindowStore.h"

namespace ds {

/// For one thread. Failures go to the runner, as complaints.
class StepSink {
public:
  StepSink(ServiceRunner &runner, OutputFolder output, std::string run)
      : runner(runner), output(std::move(output)), run(std::move(run)) {}

  /// For a lone writer. The file names the run as its writer, or else `stamp`.
  std::optional<StoredStep> publish(const ServiceStep &step,
                                    const std::string &stamp = {});

  // For those who drive a StepWriter themselves.

  /// For a service that has a window. The result has only its summary.
  Expected<StoredStep> addToWindow(const ServiceStep &step, MergedStep merged,
                                   FeatureSet features,
                                   const std::string &stamp = {});
  /// For when no more outputs are coming. Returns the files' summaries, and
  /// those of failures.
  std::vector<note::Published> closeWindows(const std::string &service);
  /// The record fields of the service's last step.
  std::vector<Field> *usualFields(const Service &service) {
    return &lastFields[service.key];
  }
  void notePublished(const Service &service, StoredStep &stored);

  /// The index takes one writer. Where several publish, their entries are held
  /// back until all call finishIndexing().
  void deferIndexing() { unindexed.emplace(); }
  void finishIndexing(const Communicator &comm);
  /// For a caller who has an index of its own, and sees to series too.
  void skipIndexing() { isIndexed = false; }

private:
  struct Checkpoints {
    uint32_t keepLast = 0;
    int64_t newest = 0;
  };

  /// False unless the step has gone into its series, or will.
  bool moveToSeries(const Service &service, StoredStep &stored);
  std::vector<note::Published> publishWindows(const std::string &service,
                                              bool isOver);
  void index(const StepEntry &entry);
  void retire(const std::string &service, Checkpoints kept);

  ServiceRunner &runner;
  const OutputFolder output;
  const std::string run;
  /// So that a step in which no rank put anything still has its datasets.
  std::map<ServiceKey, std::vector<Field>> lastFields;
  std::optional<std::vector<StepEntry>> unindexed;
  bool isIndexed = true;
  std::map<std::string, SeriesWriter> series;
  /// Those that finishIndexing() is to move into their series.
  std::vector<StepEntry> ungathered;
  std::map<ServiceKey, Checkpoints> checkpoints;
};

/// Stores the last window of each service in the folder, as far as it has come.
/// False if one could not be.
bool closeWindows(const OutputFolder &output);

} // namespace ds
