// Chooses among a service's step files, while a job adds and retires them.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/read/Step.h"
#include "runtime/store/series/StepTable.h"

namespace ds::reading {

struct Reader {
  OutputFolder output;
  std::string service;
  bool takesIncomplete = false;

  std::vector<int64_t> list() const;
  StepTable table() const;
  std::unique_ptr<Step> open(int64_t number) const;
  std::unique_ptr<Step> openNewest() const;
  std::unique_ptr<Step> openNext(int64_t after, double timeoutSeconds) const;
};

/// Replaces each value by the least that any rank has.
using Minimum = std::function<void(std::span<int64_t>)>;

/// Collective. A rank with no reader takes part, and makes all fail.
std::unique_ptr<Step> openNewestAgreed(const Reader *reader, int rank,
                                       const Minimum &minimum);

} // namespace ds::reading
