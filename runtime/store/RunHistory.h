// What a run's journal says.
#pragma once

#include "runtime/format/Log.h"
#include "runtime/format/OutputFolder.h"

#include <map>

namespace ds {

struct RunHistory {
  note::RunBegan began;
  std::vector<note::Pushed> pushes;
  std::map<ServiceKey, std::map<uint64_t, ParamSet>> specialized;
  /// The last word on each step, by service name and step.
  std::map<std::pair<std::string, int64_t>, note::Published> published;
  std::map<uint64_t, note::TapReport> taps; ///< By writer.
  std::optional<note::StagerReport> stager;
  bool recovered = false;

  /// `fallback` stands for the run's services if the journal has lost them.
  static Expected<RunHistory>
  read(const OutputFolder &output, const std::string &run,
       const std::optional<note::RunBegan> &fallback = {});

  /// Null if nothing was noted of the step.
  const note::Published *lastWord(const std::string &service,
                                  int64_t step) const;
  bool isComplete(const std::string &service, int64_t step) const;
  /// Puts a new version in the place of every version of a service, if the run
  /// had one of that name and it is not the same. The journal is not changed.
  void correct(Service service);

  /// The versions that apply to an output.
  std::vector<ServiceRef> servicesAt(const std::string &stream,
                                     uint64_t ordinal) const;
  /// The params as `specialize` last left them `distance` or more outputs
  /// before `ordinal`.
  const ParamSet &paramsBefore(const Service &service, uint64_t ordinal,
                               uint64_t distance) const;

private:
  void add(note::RunBegan &entry) { began = std::move(entry); }
  void add(note::Pushed &entry) { pushes.push_back(std::move(entry)); }
  void add(note::Specialized &entry) {
    specialized[entry.service][entry.ordinal] = std::move(entry.params);
  }
  void add(note::Published &entry) {
    published[{entry.service.name, entry.step}] = entry;
  }
  void add(note::TapReport &entry) {
    if (!taps[entry.writer].finalized)
      taps[entry.writer] = entry;
  }
  void add(note::StagerReport &entry);
  void add(note::Recovered &) { recovered = true; }
  void add(auto &) {}
};

/// Each stager has its own, since shared file systems cannot take turns to
/// append. The lead's is the run's.
Path journalOf(const OutputFolder &output, const std::string &run,
               uint32_t stager);

} // namespace ds
