// Chooses among a service's steps, while a job adds and retires them.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/read/Stagers.h"
#include "runtime/store/series/StepTable.h"

namespace ds::reading {

/// Any thread may call.
class Reader {
public:
  Reader(OutputFolder output, std::string service, bool takesIncomplete)
      : output(std::move(output)), service(std::move(service)),
        takesIncomplete(takesIncomplete) {}

  std::vector<int64_t> list() const;
  StepTable table() const;
  std::unique_ptr<Step> open(int64_t number) const;
  std::unique_ptr<Step> openNewest() const;

  /// The steps that are in files or in the series, complete or not.
  std::vector<int64_t> files() const;
  /// Null if there is none.
  std::unique_ptr<Step> openFile(int64_t number) const;
  bool takes(const Step &step) const {
    return step.info().complete || takesIncomplete;
  }
  /// To the job's stagers, unless it is connected already.
  Expected<std::shared_ptr<Stagers>> connect() const;
  Refusal notFound(const std::string &what) const;

  const OutputFolder output;
  const std::string service;

private:
  /// Null unless a running job keeps the service's steps in memory.
  std::shared_ptr<Stagers> holders() const;
  /// Those in memory too.
  std::vector<int64_t> steps() const;
  std::unique_ptr<Step> openAnywhere(int64_t number) const;

  const bool takesIncomplete;
  mutable std::mutex mutex;
  mutable std::shared_ptr<Stagers> stagers;
};

/// Replaces each value by the least that any rank has.
using Minimum = std::function<void(std::span<int64_t>)>;

/// Collective. A rank with no reader takes part, and makes all fail.
std::unique_ptr<Step> openNewestAgreed(const Reader *reader, int rank,
                                       const Minimum &minimum);

} // namespace ds::reading
