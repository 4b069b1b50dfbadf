// Runs services on one step whose blocks are all at hand: for recovery, `ds
// apply`, stages and Python alike. What it makes goes to a StepSink.
#pragma once

#include "runtime/exec/ServiceRunner.h"
#include "runtime/store/read/StepReader.h"

namespace ds {

/// Where a step's blocks come from.
class StepSource {
public:
  struct Input {
    Block block;
    /// If absent, the block has parts, which may be partly filtered already.
    std::optional<BlockInput> fields;
  };

  virtual ~StepSource() = default;

  /// In order, with those whose blocks it lacks.
  virtual std::vector<int32_t> ranks() const = 0;
  /// Nothing, if it lacks the block. It can be read until the next call, by a
  /// stencil of that `reach`.
  virtual Expected<std::optional<Input>> open(int32_t rank, uint32_t reach) = 0;
  /// Fails if the last block turned out to be unreadable while it was used.
  virtual Status close() { return {}; }
};

/// The blocks of a step file, or of anyone's HDF5 file, a few pages at a time.
class FileSource final : public StepSource {
public:
  /// `stream` names the blocks in messages. `onRead` is told each page's bytes.
  FileSource(const InputFile &file, std::string stream, int64_t step,
             std::function<void(uint64_t)> onRead = {})
      : file(file), stream(std::move(stream)), step(step),
        onRead(std::move(onRead)) {}

  std::vector<int32_t> ranks() const override;
  Expected<std::optional<Input>> open(int32_t rank, uint32_t reach) override;
  Status close() override;

private:
  const InputFile &file;
  const std::string stream;
  const int64_t step;
  const std::function<void(uint64_t)> onRead;
  std::optional<StepReader> reader;
};

/// One service's part in a step.
struct ServiceRun {
  ServiceStep step; ///< It comes with its service, number and params.
  /// If empty, it takes every rank.
  std::function<bool(int32_t rank)> takes;
  /// What `specialize` starts from; if absent, it is not run.
  std::optional<ParamSet> latest;
  Specialization next;
  /// Some block has been filtered with its params, so no trial may change them.
  bool isBound = false;

  /// Where no stager is there to act on them.
  void printSignals() const;
};

/// Fills in each run, after a trial if its service needs one. A block that
/// cannot be read, or on which a service fails, is left out with a complaint;
/// the first that could not be read is returned too. With a `spill`, outputs of
/// any size take little memory.
Status runStep(StepSource &source, ServiceRunner &runner,
               std::span<ServiceRun> runs, ColumnSpill *spill = nullptr);

} // namespace ds
