// Decides where a stream's services run, from what each place would cost.
#pragma once

#include "runtime/model/Service.h"

#include <map>

namespace ds {

/// For each byte that the application puts.
struct PlaceCost {
  Place place;
  double tapSeconds = 0, stagerSeconds = 0;
  double sentBytes = 0; ///< Beside the raw block, which a stager's share needs.
};

struct ServiceCosts {
  ServiceKey service;
  /// Just one, unless it is placed automatically.
  std::vector<PlaceCost> options;
  size_t current = 0;
};

/// One output, as one stager sees it. Its ranks work side by side, and then it
/// pulls and filters their blocks in turn.
struct StreamCosts {
  std::vector<ServiceCosts> services;
  double largestBlockBytes = 0, totalBytes = 0;
  double copySecondsPerByte = 0, linkSecondsPerByte = 0;
  /// How much longer kernels take there than they do alone.
  double tapSlowdown = 1, stagerSlowdown = 1;
  double secondsBetween = 0; ///< That the application works between outputs.
  double budget = 0;         ///< The overhead allowed; 0 for any.
  bool needsRawAnyway = false;
};

/// For each service, one of its options.
using Choice = std::vector<size_t>;

struct Estimate {
  double blocked = 0, transfer = 0, staged = 0; ///< Seconds.
  double overhead = 0; ///< The share of the run that the application waits.

  double timeToData() const { return blocked + transfer + staged; }
};

Estimate estimate(const StreamCosts &costs, const Choice &choice);

/// Minimizes the time to data within the budget, or else the overhead.
class Placer {
public:
  struct Decision {
    std::map<ServiceKey, Place> moves;
    std::string reason;
  };

  /// Call it once an output. It decides only on what has been clearly better
  /// for a few outputs running, and for longer if it has just moved.
  std::optional<Decision> consider(const StreamCosts &costs);

private:
  struct Streak {
    Place place;
    uint32_t outputs = 0;
  };

  std::map<ServiceKey, Streak> streaks;
  uint32_t patience = 0;
  uint64_t outputsSinceMove = 0;
};

} // namespace ds
