#include "runtime/offline/Verify.h"

#include "runtime/journal/Launches.h"
#include "runtime/journal/RunHistory.h"
#include "runtime/model/Axes.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/Hdf5.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/catalog/SeriesEntries.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/write/Assembly.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

std::string describeRanks(const std::vector<int32_t> &ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") +
         listNumbers({ranks.begin(), ranks.end()});
}

/// Reads all that a file has beside its fields.
Status checkTheRest(const InputFile &file) {
  Expected<hdf5::Handle> handle = openStep(file.path);
  if (!handle)
    return handle.error();
  if (hdf5::exists(*handle, "/ds"))
    hdf5::checkSeals(*handle, "/ds");
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return hdf5::unreadable(file.path, *failure);
  InputFile ghosts{.path = file.path,
                   .fields = file.internalFields,
                   .blocks = {{}},
                   .hasChecksums = file.hasChecksums,
                   .parts = file.parts};
  Expected<StepEntry> read =
      ghosts.fields.empty() ? StepEntry() : describeStepFile("", ghosts);
  return read ? Status() : read.error();
}

Status verifyStepFile(const StepFileName &name, const Path &path,
                      const StepEntry *indexed, Verification &result) {
  Expected<InputFile> file = InputFile::open(path);
  Expected<StepEntry> actual =
      file ? describeStepFile(name.service, *file) : file.error();
  if (!actual)
    return actual.error();
  if (Status sound = checkTheRest(*file); !sound)
    return sound;
  result.uncheckedFiles +=
      !indexed && !file->hasChecksums &&
      std::ranges::any_of(file->fields, &StoredField::ownedCells);
  std::string subject = quote(path.native());
  if (file->step != name.step)
    return Error{subject + " does not hold the step that its name says"};
  if (indexed)
    for (const FieldEntry &field : indexed->fields)
      if (std::ranges::count(actual->fields, field) == 0)
        return Error{"the field " + quote(field.field.name) + " in " + subject +
                     " is not as it was written"};
  if (!file->complete)
    return Error{subject + " is incomplete: it lacks " +
                 describeRanks(file->missingRanks)};
  return {};
}

/// What the logs of one run hold of one step.
struct StepInLogs {
  uint64_t ordinal = 0;
  int32_t ranks = 0;
  std::set<int32_t> present;
  /// Each service's parts, by rank, without their columns.
  std::map<ServiceKey, std::map<int32_t, Part>> parts;

  std::set<std::string> repeating; ///< Grids whose cells may repeat.

  Status add(const Block &block) {
    if (present.empty())
      std::tie(ordinal, ranks) = std::tie(block.ordinal, block.ranks);
    present.insert(block.rank);
    if (block.ranks != ranks)
      return Error{block.describe() + ", is one of " +
                   plural(block.ranks, "rank") + ", but another is one of " +
                   std::to_string(ranks)};
    for (const Part &part : block.parts)
      for (const Field &field : part.fields)
        if (mayRepeatCells(block.attributes, field.name))
          repeating.insert(field.name);
    for (const Part &part : block.parts)
      (parts[part.service][block.rank] = {StepSchema(part)}).gridsRead =
          part.gridsRead;
    return {};
  }

  Status checkRanksAgree() const {
    for (const auto &[service, byRank] : parts) {
      std::vector<RankPart> all;
      for (const auto &[rank, part] : byRank)
        all.push_back({rank, &part});
      auto fields = assemble(all, [&](const std::string &grid, size_t) {
        return repeating.contains(grid);
      });
      if (!fields)
        return fields.error();
    }
    return {};
  }
};

class RunCheck {
public:
  RunCheck(const OutputFolder &output, const std::string &run,
           Verification &result)
      : output(output), run(run), result(result) {}

  void check(const std::vector<Path> &logs) {
    for (const Path &log : logs)
      checkLog(log);
    RunHistory history;
    if (!run.empty() && !steps.empty()) {
      Expected<RunHistory> read = RunHistory::read(output, run);
      if (!read)
        return result.problems.push_back(read.error());
      history = std::move(*read);
    }
    for (const auto &[key, logged] : steps)
      checkRanks(key.first, key.second, logged, history);
  }

private:
  void checkLog(const Path &log) {
    ++result.logs;
    Expected<LogContents> contents = scanLog(log);
    if (!contents)
      return result.problems.push_back(contents.error());
    if (contents->damagedBytes > 0)
      result.problems.push_back({quote(log.native()) + " has " +
                                 formatBytes(contents->damagedBytes) +
                                 " that cannot be read"});
    if (contents->isCutShort && !isBeingWritten(log))
      result.problems.push_back(
          {quote(log.native()) + " ends in a record that is cut short"});
    LogIndex footer = readFooter(log).value_or(LogIndex());
    for (const BlockEntry &listed : footer.blocks)
      if (!std::ranges::binary_search(contents->blocks, listed.offset, {},
                                      &LoggedBlock::offset))
        result.problems.push_back(
            {quote(log.native()) + " has lost " + listed.describe()});
    for (const LoggedBlock &entry : contents->blocks) {
      Expected<Block> block = readLoggedBlock(log, entry.offset);
      result.loggedBlocks += bool(block);
      if (Status agrees = block
                              ? steps[{block->stream, block->step}].add(*block)
                              : block.error();
          !agrees)
        result.problems.push_back(agrees.error());
    }
  }

  /// A step that has been published needs nothing more from the logs.
  void checkRanks(const std::string &stream, int64_t step,
                  const StepInLogs &logged, const RunHistory &history) {
    if (Status agree = logged.checkRanksAgree(); !agree)
      result.problems.push_back({"in step " + std::to_string(step) + " of " +
                                 quote(stream) + ", " + agree.error().message});
    std::vector<int32_t> missing;
    for (int32_t rank = 0; rank < logged.ranks; ++rank)
      if (!logged.present.contains(rank))
        missing.push_back(rank);
    auto isShortOfRanks = [&](const DueService &due) {
      return !history.isComplete(due.service->key.name, step) &&
             std::ranges::any_of(missing, [&](int32_t rank) {
               return due.ranks.contains(rank);
             });
    };
    if (std::ranges::any_of(history.servicesAt(stream, logged.ordinal, step),
                            isShortOfRanks))
      result.problems.push_back({"step " + std::to_string(step) + " of " +
                                 quote(stream) + " is in the logs without " +
                                 describeRanks(missing)});
  }

  const OutputFolder &output;
  const std::string &run;
  Verification &result;
  std::map<std::pair<std::string, int64_t>, StepInLogs> steps;
};

/// By service, the stream of each that the run kept in memory.
std::map<std::string, std::string> liveServices(const OutputFolder &output,
                                                const std::string &run) {
  std::map<std::string, std::string> streams;
  std::optional<note::Note> first = readFirstNote(output.journal(run));
  if (const auto *began =
          first ? std::get_if<note::RunBegan>(&*first) : nullptr)
    for (const Service &service : began->services)
      if (service.storesInMemory)
        streams[service.key.name] = service.input;
  return streams;
}

} // namespace

std::vector<Error> findLostLiveSteps(const OutputFolder &output) {
  std::map<std::string, std::set<int64_t>> lost;
  for (const std::string &run : output.runNames()) {
    std::map<std::string, std::string> streams = liveServices(output, run);
    Expected<RunHistory> history =
        streams.empty() ? Error{} : RunHistory::read(output, run);
    if (!history)
      continue;
    std::set<std::pair<std::string, int64_t>> logged;
    for (const Path &log : output.logs(run))
      if (Expected<LogContents> contents = scanLog(log))
        for (const LoggedBlock &entry : contents->blocks)
          logged.emplace(entry.block.stream, entry.block.step);
    for (const auto &[key, word] : history->published) {
      const auto &[service, step] = key;
      // A restart may make up for what an earlier run lost.
      if (word.complete)
        lost[service].erase(step);
      else if (word.unfinished && streams.contains(service) &&
               !logged.contains({streams.at(service), step}))
        lost[service].insert(step);
    }
  }
  std::vector<Error> losses;
  for (auto &[service, steps] : lost) {
    for (int64_t step : storedSteps(output, service))
      steps.erase(step);
    if (!steps.empty())
      losses.push_back({"the job was killed before its readers had read " +
                        std::string(steps.size() == 1 ? "step " : "steps ") +
                        listNumbers({steps.begin(), steps.end()}) + " of " +
                        quote(service) + ", which no file or log has"});
  }
  return losses;
}

Expected<Verification> verifyFolder(const OutputFolder &output) {
  Expected<std::vector<StepFileName>> names = findStepFiles(output);
  // It may be one service's folder.
  if (std::vector<int64_t> steps = storedSteps(output, ""); !steps.empty()) {
    if (!names)
      names = std::vector<StepFileName>();
    for (int64_t step : steps)
      names->push_back({"", step});
  }
  if (!names)
    return names.error();
  std::erase_if(*names, [&](const StepFileName &name) {
    Path path = output.stepFile(name.service, name.step);
    return holderOf(path) != path;
  });
  Verification result{.stepFiles = names->size()};
  std::vector<Path> folders = listFolder(output.root);
  folders.emplace_back();
  for (const Path &folder : folders) {
    std::vector<StepEntry> rows;
    if (Status sound = describeSeries(output, folder.filename(), rows); !sound)
      result.problems.push_back(sound.error());
    result.stepsInSeries += rows.size();
  }
  // Whatever its stamp says: a file that has changed is what is looked for.
  std::map<StepFileName, StepEntry> index = readIndex(output);
  for (const StepFileName &name : *names) {
    auto entry = index.find(name);
    Path path = output.stepFile(name.service, name.step);
    if (Status sound = verifyStepFile(
            name, path, entry == index.end() ? nullptr : &entry->second,
            result);
        !sound && holderOf(path) == path)
      result.problems.push_back(sound.error());
  }
  for (const Launch &launch : groupByLaunch(output.logs("")))
    RunCheck(output, "", result).check(launch.logs);
  for (const std::string &run : output.runNames())
    RunCheck(output, run, result).check(output.logs(run));
  if (!isFolderLocked(output))
    appendAll(result.problems, findLostLiveSteps(output));
  return result;
}

} // namespace ds
