// Services as a job runs them, and the plans that say which holds when.
#pragma once

#include "runtime/format/Program.h"

#include <memory>

namespace ds {

enum class Placement : uint8_t { Auto, Tap, Stager, Last = Stager };

enum class Compression : uint8_t { None, Deflate, Zstandard, Last = Zstandard };

/// Names one version of a service. Versions count from 1 within a run.
struct ServiceKey {
  std::string name;
  uint32_t version = 0;
  DS_WIRE(name, version)

  auto operator<=>(const ServiceKey &) const = default;
};

/// One version of a service, checked and standing alone. It never changes.
struct Service {
  ServiceKey key;
  std::string input;
  ServiceProgram program;
  std::vector<ParamAssignment> assignments;
  ParamSet params; ///< After the assignments.
  bool specializes = false;
  Placement place = Placement::Auto;
  uint32_t lag = 0; ///< 0: none.
  bool sync = true;
  Compression compression = Compression::None;
  uint32_t keepLast = 0; ///< 0: every step.
  uint32_t reach = 0;    ///< As in CheckedProgram.
  bool alsoVtkHdf = false;
  DS_WIRE(key, input, program, assignments, params, specializes, place, lag,
          sync, compression, keepLast, reach, alsoVtkHdf)

  /// Whether it gives the same records, wherever its text was read from.
  bool doesTheSameAs(const Service &other) const;
  /// Such a service needs no kernel: the raw block is its output.
  bool storesWhole() const {
    return program.operators.empty() && !program.keep &&
           program.slice.ranges.empty();
  }
  bool runsInTap() const {
    return place != Placement::Stager && !storesWhole();
  }
};

using ServiceRef = std::shared_ptr<const Service>;

/// The configured services that read `stream`; if none does, one that stores
/// it whole under its own name.
std::vector<ServiceRef> servicesOf(const std::string &stream,
                                   const std::vector<Service> &configured,
                                   bool sync);

struct PlannedService {
  ServiceKey key;
  bool inTap = false;
  ParamSet params;
  /// From this output on, `params` do not hold: each output has its own,
  /// granted by the stager. Absent for a service without `lag`.
  std::optional<uint64_t> grantedFrom;
  bool readsGhosts = false;
  DS_WIRE(key, inTap, params, grantedFrom, readsGhosts)

  bool needsGrant(uint64_t ordinal) const {
    return grantedFrom && ordinal >= *grantedFrom;
  }
};

/// What is done to a stream's outputs from `firstOrdinal` until the next plan.
/// An ordinal counts a stream's outputs from 0; unlike a step number, it can be
/// foreseen.
struct Plan {
  uint64_t firstOrdinal = 0;
  /// Goes up when the services change, and not when only their params do.
  uint32_t edition = 0;
  std::vector<PlannedService> services;
  DS_WIRE(firstOrdinal, edition, services)
};

/// The plans of one stream that may still be needed, oldest first.
class Timeline {
public:
  /// Plans come in order of firstOrdinal; a later one hides an equal one.
  void add(Plan plan) { plans.push_back(std::move(plan)); }
  const Plan &at(uint64_t ordinal) const;
  const Plan &newest() const { return plans.back(); }
  void forgetBefore(uint64_t ordinal);
  const std::vector<Plan> &all() const { return plans; }

private:
  std::vector<Plan> plans;
};

} // namespace ds
