// Services as a job runs them, and the plans that say which holds when.
#pragma once

#include "runtime/model/Program.h"
#include "runtime/model/Selection.h"

#include <memory>

namespace ds {

enum class Placement : uint8_t { Auto, Tap, Stager, Split, Last = Split };

struct Place {
  Placement kind = Placement::Auto;
  std::string splitAfter; ///< The last operator that runs in the tap.
  DS_WIRE(kind, splitAfter)

  /// "auto", "tap", "stager" or "split:OPERATOR".
  static Expected<Place> parse(const std::string &text);
  std::string render() const;
  bool operator==(const Place &) const = default;
};

enum class Compression : uint8_t {
  None,
  Deflate,
  Zstandard,
  Sz3,
  Zfp,
  Last = Zfp
};

/// How some of a service's fields are stored.
struct FieldCodec {
  static constexpr std::string_view theRest = "*";

  std::string field; ///< It stands for all below that name, too.
  Compression kind = Compression::None;
  double error = 0; ///< The most by which a value may change.
  DS_WIRE(field, kind, error)

  bool isLossy() const { return kind >= Compression::Sz3; }
  bool operator==(const FieldCodec &) const = default;
};

inline constexpr uint32_t maxLag = 1000;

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
  uint32_t lag = 0; ///< 0: none, unless `hasLagZero`.
  bool sync = true;
  Compression compression = Compression::None;
  uint32_t keepLast = 0; ///< 0: every step.
  uint32_t reach = 0;    ///< As in CheckedProgram.
  bool alsoVtkHdf = false;
  /// These three and `place` are as it starts; its plans say what they are now.
  std::string splitAfter;
  double overhead = 0; ///< A share of the run time; 0: no limit.
  Selection selection;
  std::vector<OperatorFacts> facts;
  /// It stores its stream whole, with the grids' ghost cells.
  bool keepsGhosts = false;
  bool hasLagZero = false;
  bool storesSeries = false;
  std::vector<FieldCodec> codecs; ///< They come before `compression`.
  /// Its steps wait in the stagers' memory until they have been read.
  bool storesInMemory = false;
  uint32_t readers = 0; ///< That each waits for; 0: those who come in time.
  DS_WIRE(key, input, program, assignments, params, specializes, place, lag,
          sync, compression, keepLast, reach, alsoVtkHdf, splitAfter, overhead,
          selection, facts, keepsGhosts, hasLagZero, storesSeries, codecs,
          storesInMemory, readers)

  bool isCompressed() const {
    return compression != Compression::None || !codecs.empty();
  }
  /// Whether it gives the same records, wherever its text was read from.
  bool doesTheSameAs(const Service &other) const;
  /// Whether an output that follows these params gets those that `specialize`
  /// makes of it. It then needs a trial: a first pass, for its features alone.
  bool needsTrial(const ParamSet &latest) const {
    return specializes && (hasLagZero || areProvisional(latest));
  }
  void setLag(std::optional<uint32_t> outputs) {
    lag = outputs.value_or(0);
    hasLagZero = outputs == 0U;
  }
  /// Such a service needs no kernel: the raw block is its output.
  bool storesWhole() const {
    return program.operators.empty() && !program.keep &&
           program.slice.ranges.empty() && program.group.empty() &&
           program.reduction.isEmpty();
  }
  /// A reduction counts as one more operator.
  size_t chainLength() const {
    return program.operators.size() + !program.reduction.isEmpty();
  }

  /// How many operators come up to and including `name`, if the chain can be
  /// cut there.
  Expected<uint32_t> headLength(const std::string &name) const;
  /// The first `length` operators, and the rest, each as a service with this
  /// key.
  Service head(uint32_t length) const;
  Service tail(uint32_t length) const;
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
  /// If not 0, the tap runs only so many operators, which have so many params.
  uint32_t headOperators = 0, headParams = 0;
  Place place; ///< As the user wants it.
  double overhead = 0;
  Selection selection;
  DS_WIRE(key, inTap, params, grantedFrom, readsGhosts, headOperators,
          headParams, place, overhead, selection)

  /// A new version, as it starts.
  static PlannedService of(const Service &service, uint64_t firstOrdinal);

  bool needsGrant(uint64_t ordinal) const {
    return grantedFrom && ordinal >= *grantedFrom;
  }
  ParamSet paramsInTap() const {
    return {params.begin(),
            headOperators ? params.begin() + headParams : params.end()};
  }
  /// `where` is not Auto, and suits the service.
  void moveTo(const Service &service, const Place &where);
  /// Where it runs now, which is never Auto.
  Place placeOf(const Service &service) const;
};

struct EventCount {
  std::string name;
  uint64_t count = 0;
  DS_WIRE(name, count)
};

/// What is done to a stream's outputs from `firstOrdinal` until the next plan.
/// An ordinal counts a run's outputs from 0; unlike a step number, it can be
/// foreseen.
struct Plan {
  uint64_t firstOrdinal = 0;
  /// Goes up with each change, other than by `specialize` or to `events`.
  uint32_t edition = 0;
  std::vector<PlannedService> services;
  std::vector<EventCount> events; ///< Those that have happened so far.
  /// Outputs past this step have no plan until the lead stager has replayed
  /// what an earlier launch did there.
  int64_t lastStep = INT64_MAX;
  /// The stream's outputs before this run's first, in the launches that it
  /// continues.
  uint64_t earlierOutputs = 0;
  DS_WIRE(firstOrdinal, edition, services, events, lastStep, earlierOutputs)

  /// The plan with which a run begins. If it `follows` another, it holds for no
  /// output, since what is inherited depends on the first step.
  static Plan first(const std::vector<ServiceRef> &services, bool follows);

  /// Null if it has no such service.
  const PlannedService *find(const std::string &name) const;
  /// Adds the service, or puts it in the place of its namesake.
  void enter(const PlannedService &planned, bool isRemoved);
  Duty dutyOf(const PlannedService &planned, uint64_t ordinal,
              int64_t step) const {
    return planned.selection.dutyFor(ordinal, step, earlierOutputs);
  }
};

/// An application that steers is told what held this many outputs before its
/// next.
inline constexpr uint64_t steeringSlack = 2;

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
