#include "runtime/pipeline/Recovery.h"

#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/pipeline/ServiceRunner.h"
#include "runtime/pipeline/Unclaimed.h"
#include "runtime/store/InputFile.h"
#include "runtime/store/RunHistory.h"

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

/// A block in a log. A tap and its stager may both have logged one.
struct Copy {
  size_t log = 0;
  uint64_t offset = 0;
  uint64_t writer = 0;
};

struct LoggedStep {
  uint64_t ordinal = UINT64_MAX;
  int32_t ranks = 0;
  std::map<int32_t, std::vector<Copy>> copies;
};

class RunRecovery {
public:
  RunRecovery(const OutputFolder &output, const std::string &run,
              RunHistory history, CompileWorker &compiler,
              const RecoveryOptions &options)
      : output(output), run(run), retry(options.retry),
        history(std::move(history)), runner(compiler, output, run),
        journal(output.journal(run)), logs(output.logs(run)) {
    if (options.corrected)
      for (const Service &service : options.corrected->services)
        this->history.correct(service);
  }

  /// Returns the number of files written.
  uint64_t recover() {
    for (size_t i = 0; i < logs.size(); ++i)
      scan(i);
    for (auto &[stream, steps] : streams) {
      // Programs that ran one after another with no stager each count from 0.
      uint64_t nextOrdinal = 0;
      for (auto &[step, logged] : steps) {
        logged.ordinal = std::max(logged.ordinal, nextOrdinal);
        nextOrdinal = logged.ordinal + 1;
        if (!recoverStep(stream, step, logged))
          keepLogsOf(logged);
      }
    }
    record(note::Recovered{});
    for (size_t i = 0; i < logs.size(); ++i)
      if (!kept.contains(i))
        unlink(logs[i].c_str());
    return filesWritten;
  }

private:
  void record(const note::Note &entry) {
    if (Status written = journal.append(entry, false); !written)
      report(written.error());
  }

  void keep(size_t log, const Error &why) {
    report(why);
    kept.insert(log);
  }

  void keepLogsOf(const LoggedStep &logged) {
    for (const auto &[rank, copies] : logged.copies)
      for (const Copy &copy : copies)
        kept.insert(copy.log);
  }

  void scan(size_t log) {
    std::string name = quote(logs[log].native());
    if (isBeingWritten(logs[log]))
      keep(log, {name + " is still being written"});
    Expected<LogContents> contents = scanLog(logs[log]);
    if (!contents)
      return keep(log, contents.error());
    if (contents->damagedBytes > 0)
      keep(log, {name + " has " + formatBytes(contents->damagedBytes) +
                 " that cannot be read"});
    for (const note::Note &entry : contents->notes)
      if (std::holds_alternative<note::TapReport>(entry))
        record(entry);
    for (const auto &[block, offset] : contents->blocks) {
      LoggedStep &logged = streams[block.stream][block.step];
      auto copies = logged.copies.find(block.rank);
      if ((logged.ranks != 0 && logged.ranks != block.ranks) ||
          (copies != logged.copies.end() &&
           copies->second.front().writer != block.writer)) {
        keep(log,
             {name + " has a second program's version of " + block.describe()});
        continue;
      }
      logged.copies[block.rank].push_back({log, offset, block.writer});
      logged.ordinal = std::min(logged.ordinal, block.ordinal);
      logged.ranks = block.ranks;
    }
  }

  std::optional<Block> load(const std::vector<Copy> &copies) const {
    for (const Copy &copy : copies) {
      Expected<Block> block = readLoggedBlock(logs[copy.log], copy.offset);
      if (block)
        return std::move(*block);
      if (&copy == &copies.back())
        report(block.error());
    }
    return std::nullopt;
  }

  /// The file that this run has already written for a step, if any.
  std::optional<InputFile> earlierFile(const Service &service,
                                       int64_t step) const {
    Expected<InputFile> file =
        InputFile::open(output.stepFile(service.key.name, step));
    return file && file->run == run ? std::optional(std::move(*file))
                                    : std::nullopt;
  }

  /// What a block of the step has been filtered with binds the others.
  ParamSet paramsFor(const Service &service, uint64_t ordinal,
                     const std::map<int32_t, Block> &blocks) const {
    for (const auto &[rank, block] : blocks)
      if (const Part *done = block.outputOf(service))
        return done->params;
    return history.paramsBefore(service, ordinal, std::max(service.lag, 1U));
  }

  /// Returns whether every service's file is now complete.
  bool recoverStep(const std::string &stream, int64_t step,
                   const LoggedStep &logged) {
    std::vector<ServiceRef> services =
        history.servicesAt(stream, logged.ordinal);
    std::erase_if(services, [&](const ServiceRef &service) {
      return isStored(*service, step, logged);
    });
    bool whole =
        retry || std::erase_if(services, [&](const ServiceRef &service) {
                   const note::Published *last =
                       history.lastWord(service->key.name, step);
                   return last && !last->complete && !last->unfinished;
                 }) == 0;
    if (services.empty())
      return whole;

    std::map<int32_t, Block> blocks;
    for (const auto &[rank, copies] : logged.copies)
      if (std::optional<Block> block = load(copies))
        blocks.emplace(rank, std::move(*block));
    std::vector<ServiceStep> outputs;
    for (const ServiceRef &service : services)
      outputs.push_back(
          {service, step, paramsFor(*service, logged.ordinal, blocks)});

    for (int32_t rank = 0; rank < logged.ranks; ++rank) {
      BlockRef finished;
      if (auto block = blocks.extract(rank)) {
        std::vector<OwedService> owed;
        for (const ServiceStep &each : outputs)
          if (!block.mapped().outputOf(*each.service))
            owed.push_back({each.service, each.params});
        finished = std::make_shared<Block>(
            runner.apply(std::move(block.mapped()), owed));
      }
      for (ServiceStep &each : outputs)
        each.add(rank, finished);
    }

    for (const ServiceStep &each : outputs) {
      specialize(each, logged.ordinal);
      whole &= publish(each);
    }
    return whole;
  }

  bool isStored(const Service &service, int64_t step,
                const LoggedStep &logged) {
    bool noted = history.isComplete(service.key.name, step);
    if (std::optional<InputFile> file = earlierFile(service, step)) {
      if (file->complete && !noted)
        confirm(service, *file);
      return file->complete;
    }
    // The file may have been retired, or taken away by a user. It is written
    // again only if it is wanted and the logs have the whole step.
    return noted &&
           (service.keepLast > 0 || std::ssize(logged.copies) < logged.ranks);
  }

  /// A stager can die between writing a file and noting that it has.
  void confirm(const Service &service, const InputFile &file) {
    note::Published summary{service.key, file.step.value_or(0),
                            /*complete=*/true};
    for (const RecordRange &range : file.blocks) {
      ++summary.blocks;
      summary.seen += range.seen;
      summary.kept += range.count;
    }
    record(summary);
  }

  void specialize(const ServiceStep &step, uint64_t ordinal) {
    const Service &service = *step.service;
    if (!service.specializes ||
        history.specialized[service.key].contains(ordinal))
      return;
    ParamSet params =
        runner.specialize(step, history.paramsBefore(service, ordinal, 1));
    // The missing blocks may yet turn up, and change the answer.
    if (step.missingRanks.empty())
      record(note::Specialized{service.key, ordinal, params});
    history.specialized[service.key][ordinal] = std::move(params);
  }

  bool publish(const ServiceStep &step) {
    // An incomplete file gives way only to one with all it has, and more.
    if (std::optional<InputFile> file = earlierFile(*step.service, step.step))
      if (step.missingRanks.size() >= file->missingRanks.size() ||
          !std::ranges::includes(file->missingRanks, step.missingRanks))
        return false;
    std::optional<note::Published> summary = runner.publish(step);
    record(summary.value_or(note::Published{step.service->key, step.step}));
    filesWritten += summary.has_value();
    return summary && summary->complete;
  }

  const OutputFolder &output;
  const std::string &run;
  const bool retry;
  RunHistory history;
  ServiceRunner runner;
  LogWriter journal;
  const std::vector<Path> logs;
  std::set<size_t> kept;
  std::map<std::string, std::map<int64_t, LoggedStep>> streams;
  uint64_t filesWritten = 0;
};

} // namespace

RecoveryResult recoverFolder(const OutputFolder &output,
                             CompileWorker &compiler,
                             const RecoveryOptions &options) {
  claimLogs(output, compiler, options.corrected);
  RecoveryResult result{.keptLogs = output.logs("")};
  for (const Path &folder : listFolder(output.runs())) {
    std::string run = folder.filename();
    if (output.logs(run).empty())
      continue;
    Expected<RunHistory> history = RunHistory::read(output, run);
    if (!history)
      report(history.error());
    else if (options.retry || !history->recovered)
      result.filesWritten +=
          RunRecovery(output, run, std::move(*history), compiler, options)
              .recover();
    std::ranges::copy(output.logs(run), std::back_inserter(result.keptLogs));
  }
  return result;
}

} // namespace ds
