// Works out what a request does to a stream's plan, and remembers how to undo
// each command. A plain value, so that a switch can be drafted on a copy.
#pragma once

#include "runtime/net/Messages.h"

#include <map>

namespace ds {

/// One change, made whole or not at all.
struct Request {
  struct Move {
    ServiceKey service;
    Place place;
  };

  std::optional<Reconfiguration> reconfiguration;
  std::optional<Service> pushed; ///< For the reconfiguration's service.
  /// Those that are no longer placed automatically are passed over.
  std::vector<Move> moves;
  std::optional<EventCount> event;

  std::string cause;
  int64_t causeStep = -1; ///< As in a Change.
  bool canBeUndone = false;
  /// History is counted back from this output; by default, the next.
  std::optional<uint64_t> asOf;
  /// No one is there to send it again, so it waits for a rank that is slow.
  bool isPatient = false;
  std::function<void(message::Verdict)> done;
};

class PlanEditor {
public:
  struct Circumstances {
    int32_t ranks = 0;     ///< 0 if no rank has opened the stream.
    uint64_t heldFrom = 0; ///< Some stager has let go of the outputs before.
    /// As `specialize` and earlier changes have left them; with `lag`, a plan
    /// does not say.
    std::map<ServiceKey, ParamSet> newestParams;
  };

  explicit PlanEditor(const std::vector<ServiceRef> &services);

  /// The newest version of a service, even if it has been removed, with every
  /// assignment that it has been given; or null.
  ServiceRef newest(const std::string &name) const;
  /// On failure, this and `plan` are in no state to be used.
  Expected<std::vector<note::Change>> apply(const Request &request, Plan &plan,
                                            const Circumstances &circumstances);

  /// Remembers a change that an earlier stager's book made.
  void recall(const note::Change &change);

  /// The part of a request that leaves the taps' work as it is: storing the
  /// history of a service that it would have started.
  static std::optional<note::Change>
  wakeOnly(const Request &request, const Plan &plan, uint64_t heldFrom);

private:
  struct Entry {
    ServiceRef service;
    std::vector<note::Undo> undos;
  };

  Expected<note::Change> amend(const Request &request, const Plan &plan,
                               const Circumstances &circumstances);
  Expected<note::Change> rollBack(const Request &request, const Plan &plan,
                                  uint64_t heldFrom);
  note::Change addVersion(Service service, const PlannedService *before,
                          uint64_t firstOrdinal);

  static void remember(Entry &entry, note::Undo undo);

  std::map<std::string, Entry> entries;
};

} // namespace ds
