#include "runtime/store/RunHistory.h"

#include "runtime/format/Text.h"

#include <algorithm>

namespace ds {

Expected<RunHistory>
RunHistory::read(const OutputFolder &output, const std::string &run,
                 const std::optional<note::RunBegan> &fallback) {
  Expected<LogContents> journal = scanLog(output.journal(run));
  if (!journal)
    return journal.error();
  if (!fallback &&
      std::ranges::none_of(journal->notes, [](const note::Note &entry) {
        return std::holds_alternative<note::RunBegan>(entry);
      }))
    return Error{quote(output.journal(run).native()) +
                 " is damaged: it does not say what the run's services were; "
                 "name them with `ds recover -c ds.toml`"};
  RunHistory history;
  history.began = fallback.value_or(note::RunBegan());
  auto addAll = [&](std::vector<note::Note> &notes) {
    for (note::Note &entry : notes)
      std::visit([&](auto &held) { history.add(held); }, entry);
  };
  // The lead's has the last word on each step.
  for (const Path &file : listFolder(output.runFolder(run)))
    if (file.stem() == "journal" && file.has_extension())
      if (Expected<LogContents> other = scanLog(file))
        addAll(other->notes);
  addAll(journal->notes);
  if (std::ranges::none_of(journal->notes, [](const note::Note &entry) {
        return std::holds_alternative<note::StagerReport>(entry);
      }))
    history.stager.reset();
  return history;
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

bool RunHistory::isComplete(const std::string &service, int64_t step) const {
  const note::Published *last = lastWord(service, step);
  return last && last->complete;
}

void RunHistory::correct(Service service) {
  std::vector<ServiceRef> newest = servicesAt(service.input, UINT64_MAX);
  auto old =
      std::ranges::find(newest, service.key.name,
                        [](const ServiceRef &each) { return each->key.name; });
  if (old == newest.end() || (*old)->doesTheSameAs(service))
    return;
  // Past any earlier correction's too, whose params are in the journal.
  service.key = (*old)->key;
  do
    ++service.key.version;
  while (specialized.contains(service.key));
  pushes.push_back({std::move(service), 0});
}

std::vector<ServiceRef> RunHistory::servicesAt(const std::string &stream,
                                               uint64_t ordinal) const {
  std::vector<ServiceRef> services =
      servicesOf(stream, began.services, began.sync);
  for (const auto &[service, firstOrdinal] : pushes) {
    if (service.input != stream || firstOrdinal > ordinal)
      continue;
    std::erase_if(services, [&name = service.key.name](const ServiceRef &old) {
      return old->key.name == name;
    });
    services.push_back(std::make_shared<Service>(service));
  }
  return services;
}

const ParamSet &RunHistory::paramsBefore(const Service &service,
                                         uint64_t ordinal,
                                         uint64_t distance) const {
  auto results = specialized.find(service.key);
  if (results == specialized.end() || ordinal < distance)
    return service.params;
  auto after = results->second.upper_bound(ordinal - distance);
  return after == results->second.begin() ? service.params
                                          : std::prev(after)->second;
}

} // namespace ds
