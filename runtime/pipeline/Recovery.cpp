#include "runtime/pipeline/Recovery.h"

#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/pipeline/ServiceRunner.h"
#include "runtime/pipeline/Services.h"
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
              RunHistory history, CompileWorker &compiler)
      : output(output), run(run), history(std::move(history)),
        runner(compiler, output, run), journal(output.journal(run)),
        logs(output.logs(run)) {}

  RecoveryResult recover() {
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
      if (kept.contains(i) || unlink(logs[i].c_str()) != 0)
        result.keptLogs.push_back(logs[i]);
    return result;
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
      std::vector<Copy> &copies = logged.copies[block.rank];
      if (!copies.empty() && copies.front().writer != block.writer) {
        keep(log,
             {name + " has a second program's version of " + block.describe()});
        continue;
      }
      copies.push_back({log, offset, block.writer});
      logged.ordinal = std::min(logged.ordinal, block.ordinal);
      logged.ranks = std::max(logged.ranks, block.ranks);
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
      std::optional<InputFile> file = earlierFile(*service, step);
      if (file && file->complete)
        confirm(*service, *file);
      // The file may have been retired, or taken away by a user. It is written
      // again only if it is wanted and the logs have the whole step.
      return file ? file->complete
                  : history.published[{service->key.name, step}].complete &&
                        (service->keepLast > 0 ||
                         std::ssize(logged.copies) < logged.ranks);
    });
    if (services.empty())
      return true;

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

    bool whole = true;
    for (const ServiceStep &each : outputs) {
      specialize(each, logged.ordinal);
      whole &= publish(each);
    }
    return whole;
  }

  /// A stager can die between writing a file and noting that it has.
  void confirm(const Service &service, const InputFile &file) {
    int64_t step = file.step.value_or(0);
    if (history.published[{service.key.name, step}].complete)
      return;
    note::Published summary{service.key, step, /*complete=*/true};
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
    result.filesWritten += summary && summary->blocks > 0;
    return summary && summary->complete;
  }

  const OutputFolder &output;
  const std::string &run;
  RunHistory history;
  ServiceRunner runner;
  LogWriter journal;
  const std::vector<Path> logs;
  std::set<size_t> kept;
  std::map<std::string, std::map<int64_t, LoggedStep>> streams;
  RecoveryResult result;
};

/// Makes a run of the logs of taps that had none, with the services of the
/// ds.toml that they recorded.
Status claim(const OutputFolder &output, const std::vector<Path> &logs,
             CompileWorker &compiler) {
  std::optional<SourceFile> recorded;
  for (const Path &log : logs) {
    if (isBeingWritten(log))
      return Error{quote(log.native()) + " is still being written"};
    if (Expected<LogContents> contents = scanLog(log); contents && !recorded)
      for (const note::Note &entry : contents->notes)
        if (const auto *configured = std::get_if<note::Configured>(&entry))
          recorded = configured->config;
  }
  Expected<Config> config = parseConfig(recorded.value_or(SourceFile()));
  Expected<note::RunBegan> services =
      config ? checkServices(*config, compiler) : config.error();
  Expected<std::string> run =
      services ? beginRun(output, *services) : services.error();
  if (!run)
    return run.error();
  for (const Path &log : logs)
    if (rename(log.c_str(),
               (output.runFolder(*run) / log.filename()).c_str()) != 0)
      return systemError("move", log);
  return {};
}

/// If a program ran several times, each rank's oldest log is of the first run.
std::vector<std::vector<Path>> groupByRun(const std::vector<Path> &logs) {
  std::vector<std::vector<Path>> runs;
  std::map<std::string, size_t> seen;
  for (const Path &log : logs) {
    size_t turn = seen[OutputFolder::ownerOf(log)]++;
    runs.resize(std::max(runs.size(), turn + 1));
    runs[turn].push_back(log);
  }
  return runs;
}

} // namespace

RecoveryResult &RecoveryResult::operator+=(const RecoveryResult &other) {
  filesWritten += other.filesWritten;
  keptLogs.insert(keptLogs.end(), other.keptLogs.begin(), other.keptLogs.end());
  return *this;
}

RecoveryResult recoverRun(const OutputFolder &output, const std::string &run,
                          CompileWorker &compiler) {
  if (output.logs(run).empty())
    return {};
  Expected<RunHistory> history = RunHistory::read(output, run);
  if (history)
    return RunRecovery(output, run, std::move(*history), compiler).recover();
  report(history.error());
  return {.keptLogs = output.logs(run)};
}

RecoveryResult recoverFolder(const OutputFolder &output,
                             CompileWorker &compiler, Retry retry) {
  for (const std::vector<Path> &logs : groupByRun(output.logs("")))
    if (Status claimed = claim(output, logs, compiler); !claimed)
      report(claimed.error());
  RecoveryResult total{.keptLogs = output.logs("")};
  for (const Path &folder : listFolder(output.runs())) {
    std::string run = folder.filename();
    std::vector<Path> logs = output.logs(run);
    if (logs.empty())
      continue;
    Expected<RunHistory> history = RunHistory::read(output, run);
    total += retry == Retry::No && history && history->recovered
                 ? RecoveryResult{.keptLogs = logs}
                 : recoverRun(output, run, compiler);
  }
  return total;
}

} // namespace ds
