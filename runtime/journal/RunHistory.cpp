#include "runtime/journal/RunHistory.h"

#include "runtime/journal/RestartMark.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// What a change means for the params `distance` outputs before one that comes
/// `outputsSince` after it.
const ParamSet &leftBy(const note::Change &change, uint64_t outputsSince,
                       uint64_t distance) {
  return outputsSince < distance &&
                 distance - outputsSince <= change.earlierParams.size()
             ? change.earlierParams[distance - outputsSince - 1]
             : change.assigned;
}

template <class Kind>
bool hasNote(const LogContents &journal) {
  return std::ranges::any_of(journal.notes, [](const note::Note &entry) {
    return std::holds_alternative<Kind>(entry);
  });
}

/// By stream, the first step that was left waiting for live readers.
std::map<std::string, int64_t> firstUnread(const LogContents &journal) {
  std::map<std::string, std::string> streams; // By service.
  std::set<std::pair<int64_t, std::string>> unread;
  for (const note::Note &entry : journal.notes)
    if (const auto *began = std::get_if<note::RunBegan>(&entry)) {
      for (const Service &service : began->services)
        if (service.storesInMemory)
          streams[service.key.name] = service.input;
    } else if (const auto *word = std::get_if<note::Published>(&entry);
               word && streams.contains(word->service.name)) {
      if (word->unfinished)
        unread.emplace(word->step, word->service.name);
      else
        unread.erase({word->step, word->service.name});
    }
  std::map<std::string, int64_t> first;
  for (const auto &[step, service] : unread)
    first.try_emplace(streams.at(service), step);
  return first;
}

} // namespace

Expected<RunHistory>
RunHistory::read(const OutputFolder &output, const std::string &run,
                 const std::optional<note::RunBegan> &fallback) {
  Expected<LogContents> journal = scanLog(output.journal(run));
  if (!journal)
    return journal.error();
  if (!fallback && !hasNote<note::RunBegan>(*journal))
    return Error{quote(output.journal(run).native()) +
                 " is damaged: it does not say what the run's services were; "
                 "name them with `ds recover -c ds.toml`"};
  RunHistory history;
  history.run = run;
  history.abandoned = isAbandoned(output, run);
  history.began = fallback.value_or(note::RunBegan());
  // The watermark passes a step in memory, so that stages need not wait for its
  // readers. But the next stagers must go back for it.
  std::map<std::string, int64_t> unread = firstUnread(*journal);
  auto passesUnread = [&](const note::Note &entry) {
    const auto *mark = std::get_if<note::CommitWatermark>(&entry);
    return mark && unread.contains(mark->stream) &&
           mark->lastStep >= unread.at(mark->stream) &&
           history.settled.contains(mark->stream) &&
           history.settled.at(mark->stream).ranks == mark->ranks;
  };
  auto addAll = [&](std::vector<note::Note> &notes) {
    for (note::Note &entry : notes)
      if (!passesUnread(entry))
        history.take(std::move(entry));
  };
  // The lead's has the last word on each step.
  for (const Path &file : listFolder(output.runFolder(run)))
    if (file.stem() == "journal" && file.has_extension())
      if (Expected<LogContents> other = scanLog(file))
        addAll(other->notes);
  addAll(journal->notes);
  if (!hasNote<note::StagerReport>(*journal))
    history.stager.reset();
  return history;
}

void RunHistory::take(note::Note entry) {
  std::visit([this](auto &held) { this->add(held); }, entry);
}

void RunHistory::add(note::TapReport &entry) {
  note::TapReport &known = taps[entry.writer];
  note::Origin origin = (entry.origin.parent.empty() ? known : entry).origin;
  if (entry.finalized ||
      (!known.finalized && std::pair(entry.restarts, entry.ranks) >=
                               std::pair(known.restarts, known.ranks)))
    known = entry;
  known.origin = origin;
}

void RunHistory::add(note::Specialized &entry) {
  specialized[entry.service][entry.ordinal] = std::exchange(entry.params, {});
  if (!entry.signals.empty())
    unraised.push_back(std::move(entry));
}

void RunHistory::add(note::Happened &entry) {
  for (note::Specialized &result : unraised)
    if (auto signal = std::ranges::find(result.signals, entry.event);
        result.step == entry.step && signal != result.signals.end()) {
      result.signals.erase(signal);
      break;
    }
  std::erase_if(unraised,
                [](const auto &result) { return result.signals.empty(); });
  happenings.push_back(std::move(entry));
}

void RunHistory::add(note::CommitWatermark &entry) {
  if (entry.end > 0)
    ordinals[entry.stream].emplace(entry.lastStep, entry.end - 1);
  if (note::CommitWatermark &known = settled[entry.stream];
      entry.end >= known.end)
    known = entry;
}

void RunHistory::add(note::Restarted &entry) {
  ++restarts;
  recovered = false;
  happenings.push_back(
      {.text = "the staging area was restarted", .unixMs = entry.unixMs});
}

void RunHistory::add(note::StagerReport &entry) {
  note::StagerReport &all = stager ? *stager : stager.emplace();
  all.generalKernels = std::max(all.generalKernels, entry.generalKernels);
  all.specializedKernels =
      std::max(all.specializedKernels, entry.specializedKernels);
  all.sharedMemoryBytes += entry.sharedMemoryBytes;
  all.fabricBytes += entry.fabricBytes;
}

Path journalOf(const OutputFolder &output, const std::string &run,
               uint32_t stager) {
  return stager == 0
             ? output.journal(run)
             : output.journal(run).replace_extension(std::to_string(stager));
}

const note::Published *RunHistory::lastWord(const std::string &service,
                                            int64_t step) const {
  auto found = published.find({service, step});
  return found == published.end() ? nullptr : &found->second;
}

bool RunHistory::wasKilled() const {
  return taps.empty() || std::ranges::any_of(taps, [](const auto &each) {
           return !each.second.finalized;
         });
}

bool RunHistory::isComplete(const std::string &service, int64_t step) const {
  const note::Published *last = lastWord(service, step);
  return last && last->complete;
}

bool RunHistory::areComplete(const std::vector<DueService> &services,
                             int64_t step) const {
  return std::ranges::all_of(services, [&](const DueService &due) {
    return isComplete(due.service->key.name, step);
  });
}

void RunHistory::add(note::Switched &entry) {
  replays[entry.stream].take(entry);
  entry.upcoming.clear();
  for (const note::Change &change : entry.changes)
    if (change.added)
      pushed[change.added->key] = std::make_shared<Service>(*change.added);
  if (entry.plan) {
    Timeline &timeline = plans[entry.stream];
    timeline.add(*std::exchange(entry.plan, std::nullopt));
    if (auto known = settled.find(entry.stream);
        known != settled.end() && known->second.end >= steeringSlack)
      timeline.forgetBefore(known->second.end - steeringSlack);
  }
  if (!entry.changes.empty())
    switches.push_back(std::move(entry));
}

void RunHistory::correct(Service service) {
  ServiceRef old;
  for (const ServiceRef &each :
       servicesOf(service.input, began.services, began.sync))
    old = each->key.name == service.key.name ? each : old;
  for (const auto &[key, each] : pushed)
    if (key.name == service.key.name && each->input == service.input)
      old = each;
  if (!old || old->doesTheSameAs(service))
    return;
  // Past any earlier correction's too, whose params are in the journal.
  service.key = old->key;
  do
    ++service.key.version;
  while (specialized.contains(service.key));
  corrections[old->key.name] = std::make_shared<Service>(std::move(service));
}

Plan RunHistory::newestPlan(const std::string &stream) const {
  return plans.contains(stream)
             ? plans.at(stream).newest()
             : Plan::first(servicesOf(stream, began.services, began.sync),
                           began.follows);
}

std::vector<ServiceVersion> RunHistory::versionsAt(const std::string &stream,
                                                   uint64_t ordinal) const {
  std::vector<ServiceVersion> versions;
  for (ServiceRef &service : servicesOf(stream, began.services, began.sync))
    versions.push_back({service, PlannedService::of(*service, 0)});
  for (const note::Switched &done : switches) {
    if (done.stream != stream || done.firstOrdinal > ordinal)
      continue;
    for (const note::Change &change : done.changes) {
      const ServiceKey &key = change.planned.key;
      ServiceRef service = pushed.contains(key) ? pushed.at(key) : nullptr;
      std::erase_if(versions, [&](const ServiceVersion &old) {
        service = old.service->key == key ? old.service : service;
        return old.service->key.name == key.name;
      });
      if (service && !change.removed &&
          change.planned.headOperators <= service->program.operators.size())
        versions.push_back({service, change.planned});
    }
  }
  return versions;
}

std::vector<DueService> RunHistory::servicesAt(const std::string &stream,
                                               uint64_t ordinal,
                                               int64_t step) const {
  auto isWoken = [&](const std::string &name) {
    for (const note::Switched &done : switches)
      for (const note::Change &change : done.changes)
        if (change.planned.key.name == name && ordinal < done.firstOrdinal &&
            ordinal >= change.wokenFrom.value_or(UINT64_MAX))
          return true;
    return false;
  };
  uint64_t earlierOutputs =
      plans.contains(stream) ? plans.at(stream).newest().earlierOutputs : 0;
  std::vector<DueService> due;
  for (const auto &[service, planned] : versionsAt(stream, ordinal)) {
    const std::string &name = service->key.name;
    Duty duty = planned.selection.dutyFor(ordinal, step, earlierOutputs);
    if (duty == Duty::Owed || (duty == Duty::Held && isWoken(name)))
      due.push_back(
          {corrections.contains(name) ? corrections.at(name) : service,
           planned.selection.ranks, planned.placeOf(*service),
           duty == Duty::Held, planned.selection.every});
  }
  return due;
}

ParamSet RunHistory::paramsBefore(const Service &service, uint64_t ordinal,
                                  uint64_t distance) const {
  ParamSet params = service.params;
  uint64_t setsFrom = 0;
  if (auto results = specialized.find(service.key);
      results != specialized.end() && ordinal >= distance)
    if (auto after = results->second.upper_bound(ordinal - distance);
        after != results->second.begin()) {
      params = std::prev(after)->second;
      setsFrom = std::prev(after)->first + 1;
    }
  for (const note::Switched &done : switches)
    if (done.firstOrdinal >= setsFrom && done.firstOrdinal <= ordinal)
      for (const note::Change &change : done.changes)
        if (change.planned.key == service.key)
          overlay(params,
                  leftBy(change, ordinal - done.firstOrdinal, distance));
  return params;
}

} // namespace ds
