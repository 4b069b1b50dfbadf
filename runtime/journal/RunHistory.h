// What a run's journal says.
#pragma once

#include "runtime/journal/Log.h"
#include "runtime/journal/OutputFolder.h"
#include "runtime/journal/Replay.h"

#include <map>
#include <set>

namespace ds {

/// A service that an output is owed to.
struct DueService {
  ServiceRef service;
  NumberRanges ranks;
  Place place;
  /// The output had been held, and so `specialize` passes it by.
  bool isWoken = false;
  uint32_t every = 1;
};

/// A version of a service, and how it is run.
struct ServiceVersion {
  ServiceRef service;
  PlannedService planned;
};

struct RunHistory {
  std::string run;
  note::RunBegan began;
  std::vector<note::Switched> switches; ///< Those that changed a service.
  /// By stream: where it has come to, and the plans that hold from there on.
  std::map<std::string, note::CommitWatermark> settled;
  std::map<std::string, Timeline> plans;
  /// By stream and step, the ordinals of the outputs that are known.
  std::map<std::string, std::map<int64_t, uint64_t>> ordinals;
  std::map<std::string, Replay> replays;             ///< By stream.
  std::set<std::pair<std::string, int64_t>> overdue; ///< Streams and steps.
  std::optional<note::Rescheduled> schedule;
  std::map<std::string, uint16_t> followers; ///< By service.
  /// By event and rank, how many signals.
  std::map<std::string, std::map<int32_t, uint64_t>> arrivals;
  /// With those of their signals that have not been raised.
  std::vector<note::Specialized> unraised;
  uint32_t restarts = 0;
  std::vector<note::Happened> happenings;
  std::map<ServiceKey, std::map<uint64_t, ParamSet>> specialized;
  /// The last word on each step, by service name and step.
  std::map<std::pair<std::string, int64_t>, note::Published> published;
  std::map<uint64_t, note::TapReport> taps; ///< By writer.
  std::optional<note::StagerReport> stager;
  bool recovered = false;
  bool abandoned = false; ///< See RestartMark.h.

  /// `fallback` stands for the run's services if the journal has lost them.
  static Expected<RunHistory>
  read(const OutputFolder &output, const std::string &run,
       const std::optional<note::RunBegan> &fallback = {});

  void take(note::Note entry);

  bool wasKilled() const;
  /// Null if nothing was noted of the step.
  const note::Published *lastWord(const std::string &service,
                                  int64_t step) const;
  bool isComplete(const std::string &service, int64_t step) const;
  bool areComplete(const std::vector<DueService> &services, int64_t step) const;
  /// Puts a new version in the place of every version of a service, if the run
  /// had one of that name and it is not the same. The journal is not changed.
  void correct(Service service);

  Plan newestPlan(const std::string &stream) const;
  std::vector<ServiceVersion> versionsAt(const std::string &stream,
                                         uint64_t ordinal) const;
  std::vector<DueService> servicesAt(const std::string &stream,
                                     uint64_t ordinal, int64_t step) const;
  /// The params as `specialize` last left them `distance` or more outputs
  /// before `ordinal`, with those that have been set since.
  ParamSet paramsBefore(const Service &service, uint64_t ordinal,
                        uint64_t distance) const;

private:
  void add(note::RunBegan &entry) { began = std::move(entry); }
  void add(note::Switched &entry);
  void add(note::Happened &entry);
  void add(note::Specialized &entry);
  void add(note::Arrived &entry) { ++arrivals[entry.event][entry.rank]; }
  void add(note::Published &entry) {
    published[{entry.service.name, entry.step}] = entry;
  }
  void add(note::TapReport &entry);
  void add(note::CommitWatermark &entry);
  void add(note::Counted &entry) {
    ordinals[entry.stream][entry.step] = entry.ordinal;
  }
  void add(note::Overdue &entry) { overdue.emplace(entry.stream, entry.step); }
  void add(note::Restarted &entry);
  void add(note::Rescheduled &entry) { schedule = std::move(entry); }
  void add(note::Followed &entry) {
    followers[entry.service] = entry.followers;
  }
  void add(note::StagerReport &entry);
  void add(note::Recovered &) { recovered = true; }
  void add(auto &) {}

  std::map<ServiceKey, ServiceRef> pushed;
  std::map<std::string, ServiceRef> corrections; ///< By name.
};

/// Each stager has its own, since shared file systems cannot take turns to
/// append. The lead's is the run's.
Path journalOf(const OutputFolder &output, const std::string &run,
               uint32_t stager);

} // namespace ds
