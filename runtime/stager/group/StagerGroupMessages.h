// What a job's stagers send each other. docs/architecture.md gives the order.
#pragma once

#include "runtime/model/FeatureShares.h"
#include "runtime/net/Contact.h"
#include "runtime/net/Messages.h"
#include "runtime/stager/metrics/StagerMetrics.h"
#include "runtime/store/write/Outline.h"

namespace ds {

/// Names a connection, of a tap or of `ds push`. Never 0.
using PeerId = uint64_t;

struct OutputId {
  std::string stream;
  uint64_t ordinal = 0;
  ServiceKey service;
  DS_WIRE(stream, ordinal, service)

  auto operator<=>(const OutputId &) const = default;
};

} // namespace ds

namespace ds::stager_group {

// Straight to the lead.

struct Address {
  uint32_t stager = 0;
  StagerAddress address;
  DS_WIRE(stager, address)
};

/// Sent when a stager gets its first tap, and when its last leaves.
struct Attendance {
  uint32_t stager = 0;
  bool hasTaps = false;
  int32_t ranksExpected = 0, ranksGone = 0;
  DS_WIRE(stager, hasTaps, ranksExpected, ranksGone)
};

/// How many of a stream's ranks have opened it at one stager.
struct Count {
  std::string stream;
  uint32_t stager = 0;
  int32_t ranks = 0, own = 0;
  DS_WIRE(stream, stager, ranks, own)
};

/// A tap that has said Hello asks whether it belongs to the run.
struct Application {
  PeerId peer = 0;
  note::TapReport tap;
  DS_WIRE(peer, tap)
};

/// A tap has gone, with or without a goodbye.
struct Departure {
  note::TapReport tap;
  DS_WIRE(tap)
};

/// So that a push can be checked against every rank's fields.
struct SeenLayout {
  std::string stream;
  Layout layout;
  DS_WIRE(stream, layout)
};

/// So that what all stagers would say is said once.
struct Warning {
  std::string text;
  DS_WIRE(text)
};

struct Wrote {
  OutputId id;
  std::optional<std::string> failure;
  uint64_t ownFileBytes = 0;
  DS_WIRE(id, failure, ownFileBytes)
};

// Straight from the lead.

/// Answers an Application.
struct Admission {
  PeerId peer = 0;
  bool isGranted = false;
  DS_WIRE(peer, isGranted)
};

/// It is this stager's turn to write.
struct Write {
  OutputId id;
  WritePlan place;
  DS_WIRE(id, place)
};

// Up the tree.

enum class Round : uint8_t {
  Offered,  ///< Every rank has offered its block. It names no service.
  Features, ///< For `specialize`.
  Ready,    ///< The blocks are pulled and filtered.
  Outlines,
  OutlinesByRank,
  Last = OutlinesByRank
};

/// One term of a reduction, or the sum of a branch's.
struct Contribution {
  Round round = Round::Offered;
  OutputId id;
  int64_t step = 0;
  int32_t ranks = 0; ///< That it speaks for.
  ParamSet params;
  std::optional<ParamSet> nextParams;
  std::vector<FeatureShare> features;
  std::vector<Outline> outlines;
  std::optional<std::string> failure;
  bool mustKeep = false;
  /// Some rank has a part for the service.
  bool hasBlocks = false;
  std::string placement;
  uint32_t every = 1;
  uint64_t recounts = 0;   ///< For Offered, as in Recount.
  bool isInMemory = false; ///< Each stager holds its blocks, for readers.
  uint64_t heldBytes = 0;  ///< The most that one of them does.
  DS_WIRE(round, id, step, ranks, params, nextParams, features, outlines,
          failure, mustKeep, hasBlocks, placement, every, recounts, isInMemory,
          heldBytes)
};

/// As a tap's Vote, for a whole branch.
struct Vote {
  std::string stream;
  uint64_t switchId = 0;
  uint32_t stager = 0;
  uint64_t nextOrdinal = 0;
  std::string refusal;
  int64_t lastStep = -1;
  uint64_t heldFrom = 0; ///< It has let go of any history before this output.
  bool isHopeless = false;
  DS_WIRE(stream, switchId, stager, nextOrdinal, refusal, lastStep, heldFrom,
          isHopeless)
};

// From a planner to its children.

using Prepare = message::Prepare;

struct Outcome {
  std::string stream;
  std::optional<Plan> plan; ///< Absent if the switch was called off.
  std::vector<note::Change> changes;
  bool isReplay = false; ///< As in a tap's Outcome.
  DS_WIRE(stream, plan, changes, isReplay)
};

// Broadcasts. Any stager may send one to the lead, and each passes it on.

struct Listen {};
struct Drain {};

/// Every rank has opened the stream.
struct MemberCount {
  std::string stream;
  int32_t ranks = 0;
  std::vector<int32_t> byStager;
  DS_WIRE(stream, ranks, byStager)
};

/// A round has been completed.
struct Reached {
  Round round = Round::Offered;
  OutputId id;
  int64_t step = 0;
  DS_WIRE(round, id, step)
};

/// All the ranks of some stager have skipped `step`. Each stager makes room for
/// it, and reports again the outputs that are not yet whole.
struct Recount {
  std::string stream;
  int64_t step = 0;
  uint64_t recounts = 0; ///< Those before it. What has fewer is out of date.
  DS_WIRE(stream, step, recounts)
};

/// Outputs from this one on may never be whole.
struct Stall {
  std::string stream;
  uint64_t ordinal = 0;
  std::string cutOff; ///< If not empty, why the taps must write logs.
  DS_WIRE(stream, ordinal, cutOff)
};

/// An output has waited long enough for the ranks that it lacks.
struct Overdue {
  std::string stream;
  int64_t step = 0;
  DS_WIRE(stream, step)
};

/// What has become of a rank that left its stager without a goodbye.
struct RankStatus {
  enum class Kind : uint8_t {
    Died,
    Finalized,
    Silent,
    Returned,
    Last = Returned
  };

  int32_t rank = 0;
  Kind kind = Kind::Died;
  DS_WIRE(rank, kind)
};

struct Specialized {
  OutputId id;
  ParamSet params;
  DS_WIRE(id, params)
};

struct Published {
  OutputId id;
  bool mustKeep = false; ///< The blocks must stay in logs.
  /// The blocks stay, for readers. Another of these follows once they may go.
  bool isInMemory = false;
  bool isRead = false; ///< They stay only in case another reader comes.
  DS_WIRE(id, mustKeep, isInMemory, isRead)
};

template <class T, class... Others>
inline constexpr bool isOneOf = (std::is_same_v<T, Others> || ...);
template <class T>
inline constexpr bool isBroadcast =
    isOneOf<T, Listen, Drain, MemberCount, Reached, Stall, Specialized,
            Published, message::Reschedule, Overdue, RankStatus, Recount>;

using Message = std::variant<
    Address, Attendance, Count, SeenLayout, Wrote, Write, Contribution, Vote,
    Prepare, Outcome, Listen, Drain, MemberCount, Reached, Stall, Specialized,
    Published, message::Signal, message::Reschedule, StagerMetrics, Overdue,
    RankStatus, Recount, Application, Departure, Admission, Warning>;

} // namespace ds::stager_group
