#include "runtime/offline/RunRecovery.h"

#include "runtime/exec/RunStep.h"
#include "runtime/exec/StepSink.h"
#include "runtime/plan/Lineage.h"
#include "runtime/store/Restart.h"
#include "runtime/store/read/InputFile.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/write/Draft.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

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
  uint64_t ordinal = 0;
  int32_t ranks = 0;
  std::map<int32_t, std::vector<Copy>> copies;

  bool lacksRanksOf(const DueService &due) const {
    for (int32_t rank = 0; rank < ranks; ++rank)
      if (due.ranks.contains(rank) && !copies.contains(rank))
        return true;
    return false;
  }
};

/// The lead's list, since a tap that is still running may add to it.
std::vector<Path> listLogs(const OutputFolder &output, const std::string &run,
                           const Communicator &comm) {
  std::vector<Path> logs =
      comm.isLead() ? output.logs(run) : std::vector<Path>();
  std::vector<std::string> names =
      comm.share(std::vector<std::string>(logs.begin(), logs.end())).front();
  return {names.begin(), names.end()};
}

uintmax_t sizeOfLog(const Path &log) {
  std::error_code ignored;
  return std::filesystem::file_size(log, ignored);
}

/// One step, on its way from the logs to its files.
struct Work final : StepSource {
  std::vector<DueService> services; ///< Those that lack a complete file.
  bool isWhole = true;
  std::map<int32_t, Block> blocks;
  int32_t rankCount = 0;
  std::vector<ServiceRun> runs;

  std::vector<int32_t> ranks() const override { return countTo(rankCount); }
  Expected<std::optional<Input>> open(int32_t rank, uint32_t) override {
    auto block = blocks.find(rank);
    return block != blocks.end() ? std::optional(Input{block->second})
                                 : std::nullopt;
  }
};

class RunRecovery {
public:
  RunRecovery(const OutputFolder &output, RunHistory history,
              CompileWorker &compiler, const RecoveryOptions &options,
              const Communicator &comm)
      : output(output), run(history.run), comm(comm), retry(options.retry),
        history(std::move(history)), runner(compiler, output.state()),
        sink(runner, output, run), superseded(output, run),
        logs(listLogs(output, run, comm)) {
    if (options.corrected)
      for (const Service &service : options.corrected->services)
        this->history.correct(service);
  }

  /// Returns the number of files written.
  uint64_t recover() {
    scanLogs();
    if (Status done =
            comm.agree(comm.isLead() ? supersedeEarlierRuns() : Status());
        !done) {
      if (comm.isLead())
        report(done.error());
      return 0;
    }
    std::multimap<int64_t, std::string> byFirstStep;
    for (const auto &[stream, steps] : streams)
      byFirstStep.emplace(steps.begin()->first, stream);
    for (const auto &[step, stream] : byFirstStep)
      chooseAncestors(output, run, stream, step);
    for (auto &[stream, steps] : streams)
      placeSteps(stream, steps);
    if (comm.size() > 1)
      sink.deferIndexing();
    for (const auto &[stream, steps] : streams)
      recoverStream(stream, steps);
    sink.finishIndexing(comm);
    return finish();
  }

private:
  /// What a member has to tell the lead.
  struct Outcome {
    std::vector<note::Note> notes;
    std::vector<uint64_t> keptLogs, supersededLogs;
    uint64_t filesWritten = 0;
    DS_WIRE(notes, keptLogs, supersededLogs, filesWritten)
  };

  /// What `specialize` made of each of the last few steps, oldest first.
  using Relay = std::vector<std::vector<note::Specialized>>;

  void recoverStream(const std::string &stream,
                     const std::map<int64_t, LoggedStep> &steps) {
    bool isChained = std::ranges::any_of(steps, [&](const auto &each) {
      return std::ranges::any_of(
          history.servicesAt(stream, each.second.ordinal, each.first),
          [](const DueService &due) { return due.service->specializes; });
    });
    size_t task = 0;
    for (const auto &[step, logged] : steps) {
      if (!comm.owns(task++))
        continue;
      // Reading and writing overlap the other members' work; only filtering
      // waits for the step before.
      Work work = loadStep(stream, step, logged);
      Relay relay = isChained && task > 1 ? takeOver() : Relay();
      relay.push_back(filterStep(step, logged, work));
      if (relay.size() >= comm.size())
        relay.erase(relay.begin());
      if (isChained && task < steps.size())
        comm.passOn(relay);
      for (const ServiceRun &each : work.runs)
        work.isWhole &= publish(each.step);
      if (!work.isWhole)
        addLogsOf(logged, kept);
    }
    // One member at a time may write the journal.
    (void)comm.agree({});
  }

  Relay takeOver() {
    auto relay = comm.takeOver<Relay>();
    for (const std::vector<note::Specialized> &results : relay)
      for (const note::Specialized &result : results)
        history.specialized[result.service][result.ordinal] = result.params;
    return relay;
  }

  uint64_t finish() {
    own.keptLogs.assign(kept.begin(), kept.end());
    own.supersededLogs.assign(toSetAside.begin(), toSetAside.end());
    std::vector<Outcome> outcomes = comm.share(own);
    if (!comm.isLead())
      return 0;
    uint64_t filesWritten = 0;
    for (const Outcome &outcome : outcomes) {
      for (const note::Note &entry : outcome.notes)
        recordNow(entry);
      kept.insert(outcome.keptLogs.begin(), outcome.keptLogs.end());
      toSetAside.insert(outcome.supersededLogs.begin(),
                        outcome.supersededLogs.end());
      filesWritten += outcome.filesWritten;
    }
    recordNow(note::Recovered{});
    for (size_t i = 0; i < logs.size(); ++i) {
      // A writer that was only stopped may have gone on since the scan.
      if (kept.contains(i) || sizeOfLog(logs[i]) != logSizes[i])
        continue;
      if (!toSetAside.contains(i))
        deleteLog(logs[i]);
      else if (Status moved = superseded.setAside(logs[i]); !moved)
        report(moved.error());
    }
    return filesWritten;
  }

  void recordNow(const note::Note &entry) const {
    if (Status written = LogWriter(output.journal(run)).append(entry, false);
        !written)
      report(written.error());
  }

  /// For what the next attempt can find out again, if this one is cut short.
  void record(const note::Note &entry) {
    if (comm.size() == 1)
      recordNow(entry);
    else
      own.notes.push_back(entry);
  }

  void keep(size_t log, const Error &why) {
    report(why);
    kept.insert(log);
  }

  static void addLogsOf(const LoggedStep &logged, std::set<size_t> &to) {
    for (const auto &[rank, copies] : logged.copies)
      for (const Copy &copy : copies)
        to.insert(copy.log);
  }

  /// Each member indexes some logs, so all work from the same lists.
  void scanLogs() {
    std::vector<LogIndex> indexes;
    for (size_t log = 0; log < logs.size(); ++log)
      if (comm.owns(log))
        indexes.push_back(scan(log));
    std::vector<std::vector<LogIndex>> byMember = comm.share(indexes);
    for (size_t log = 0; log < logs.size(); ++log)
      addBlocks(log, byMember[log % comm.size()][log / comm.size()]);
  }

  /// Says which output each step is, and gives those that no stager has planned
  /// what the run inherits.
  void placeSteps(const std::string &stream,
                  std::map<int64_t, LoggedStep> &steps) {
    std::map<int64_t, uint64_t> &known = history.ordinals[stream];
    // A rank that is running may yet write a step between these.
    bool isFinal = comm.isLead() && !ranksAreAlive;
    for (auto &[step, logged] : steps) {
      auto next = known.lower_bound(step);
      bool isFirst = next == known.begin();
      int64_t previousStep = isFirst ? -1 : std::prev(next)->first;
      if (next != known.end() && next->first == step) {
        logged.ordinal = next->second;
      } else {
        // A rank's own count is short if it has skipped steps, or follows
        // another program that had no stager.
        known[step] = logged.ordinal =
            std::max(logged.ordinal, isFirst ? 0 : std::prev(next)->second + 1);
        if (isFinal)
          recordNow(note::Counted{stream, logged.ordinal, step});
      }
      if (step > history.newestPlan(stream).lastStep)
        replay(stream, {logged.ordinal, step, previousStep}, isFinal);
    }
  }

  void replay(const std::string &stream, Replay::Output at, bool isFinal) {
    Replay &earlier = history.replays[stream];
    if (earlier.awaitsInheritance()) {
      Inheritance found = inheritanceOf(output, run, history.began, stream, at);
      if (comm.isLead())
        std::ranges::for_each(found.diagnostics, printDiagnostic);
      earlier.inherit(std::move(found));
    }
    note::Switched made = earlier.next(stream, history.newestPlan(stream), at);
    made.unixMs = unixMilliseconds();
    if (isFinal)
      recordNow(made);
    history.take(std::move(made));
  }

  /// For a run that has been made a restart since it published its steps.
  Status supersedeEarlierRuns() const {
    if (!isRestart(output, run))
      return {};
    std::map<std::string, int64_t> firstSteps;
    std::vector<std::string> windowed = WindowStore::services(output);
    for (const auto &[file, word] : history.published)
      if (word.complete && std::ranges::count(windowed, file.first) == 0)
        firstSteps.insert(file);
    for (const auto &[service, step] : firstSteps)
      if (Status done = supersedeFrom(output, run, service, step); !done)
        return done;
    return {};
  }

  LogIndex scan(size_t log) {
    std::string name = quote(logs[log].native());
    if (isBeingWritten(logs[log]))
      keep(log, {name + " is still being written"});
    Expected<LogIndex> index = indexLog(logs[log]);
    if (!index) {
      keep(log, index.error());
      return {};
    }
    if (index->damagedBytes > 0)
      keep(log, {name + " has " + formatBytes(index->damagedBytes) +
                 " that cannot be read"});
    if (index->isCutShort)
      warn(name + " ends in a record that is cut short, of which nothing can "
                  "be recovered");
    for (const note::Note &entry : std::exchange(index->notes, {}))
      if (std::holds_alternative<note::TapReport>(entry))
        record(entry);
    return std::move(*index);
  }

  void addBlocks(size_t log, const LogIndex &index) {
    for (const BlockEntry &block : index.blocks) {
      LoggedStep &logged = streams[block.stream][block.step];
      auto copies = logged.copies.find(block.rank);
      if ((logged.ranks != 0 && logged.ranks != block.ranks) ||
          (copies != logged.copies.end() &&
           copies->second.front().writer != block.writer)) {
        if (comm.isLead())
          keep(log, {quote(logs[log].native()) +
                     " has a second program's version of " + block.describe()});
        continue;
      }
      logged.copies[block.rank].push_back({log, block.offset, block.writer});
      logged.ordinal = std::max(logged.ordinal, block.ordinal);
      logged.ranks = block.ranks;
    }
  }

  /// A copy that was logged for live readers has only their services' parts.
  static bool serves(const Block &block, const DueService &due) {
    return block.raw() || !due.ranks.contains(block.rank) ||
           block.outputOf(*due.service) || block.headOf(*due.service);
  }

  std::optional<Block> load(const std::vector<Copy> &copies,
                            const std::vector<DueService> &services) const {
    std::optional<Block> best;
    for (const Copy &copy : copies) {
      Expected<Block> block = readLoggedBlock(logs[copy.log], copy.offset);
      if (!block && !best && &copy == &copies.back())
        report(block.error());
      if (!block)
        continue;
      if (std::ranges::all_of(services, [&](const DueService &due) {
            return serves(*block, due);
          }))
        return std::move(*block);
      if (!best || block->parts.size() > best->parts.size())
        best = std::move(*block);
    }
    return best;
  }

  /// The file that this run has already written for a step, if any.
  std::optional<InputFile> earlierFile(const Service &service,
                                       int64_t step) const {
    Expected<InputFile> file =
        InputFile::open(output.stepFile(service.key.name, step));
    return file && file->run == run && !service.program.reduction.window
               ? std::optional(std::move(*file))
               : std::nullopt;
  }

  /// What a block of the step has been filtered with binds the others.
  static std::optional<ParamSet>
  boundParams(const Service &service, const std::map<int32_t, Block> &blocks) {
    for (const auto &[rank, block] : blocks)
      for (const Part *done : {block.outputOf(service), block.headOf(service)})
        if (done)
          return done->params;
    return std::nullopt;
  }

  /// A step that left no file may have met a disk that has since got better.
  bool wouldFailAgain(const Service &service, int64_t step) const {
    const note::Published *last = history.lastWord(service.key.name, step);
    if (!last || last->complete || last->unfinished)
      return false;
    return history.recovered || earlierFile(service, step) ||
           (!isRestart(output, run) &&
            !checkReplaceable(output.stepFile(service.key.name, step)));
  }

  Work loadStep(const std::string &stream, int64_t step,
                const LoggedStep &logged) {
    Work work;
    work.services = history.servicesAt(stream, logged.ordinal, step);
    work.rankCount = logged.ranks;
    std::erase_if(work.services, [&](const DueService &due) {
      const std::string &name = due.service->key.name;
      if (!superseded.contains(name, step) && !isLeftBehind(due, step, logged))
        return isStored(due, step, logged);
      if (!history.isComplete(name, step))
        addLogsOf(logged, toSetAside);
      return true;
    });
    work.isWhole = retry || history.overdue.contains({stream, step}) ||
                   std::erase_if(work.services, [&](const DueService &due) {
                     return wouldFailAgain(*due.service, step);
                   }) == 0;
    for (const auto &[rank, copies] : logged.copies)
      if (std::optional<Block> block = work.services.empty()
                                           ? std::nullopt
                                           : load(copies, work.services))
        work.blocks.emplace(rank, std::move(*block));
    // Its file was stored and has gone since, and the logs cannot make another.
    std::erase_if(work.services, [&](const DueService &due) {
      return history.isComplete(due.service->key.name, step) &&
             !std::ranges::all_of(work.blocks, [&](const auto &each) {
               return serves(each.second, due);
             });
    });
    return work;
  }

  std::vector<note::Specialized>
  filterStep(int64_t step, const LoggedStep &logged, Work &work) {
    const uint64_t ordinal = logged.ordinal;
    for (const DueService &due : work.services) {
      const Service &service = *due.service;
      std::optional<ParamSet> bound = boundParams(service, work.blocks);
      ServiceRun &each = work.runs.emplace_back(
          ServiceRun{{.service = due.service,
                      .step = step,
                      .params = bound.value_or(history.paramsBefore(
                          service, ordinal, std::max(service.lag, 1U))),
                      .placement = due.place.render(),
                      .every = due.every},
                     [&](int32_t rank) { return due.ranks.contains(rank); }});
      if (!service.specializes || due.isWoken)
        continue;
      if (auto &known = history.specialized[service.key];
          known.contains(ordinal))
        each.step.nextParams = known.at(ordinal);
      each.isBound = bound.has_value();
      ParamSet latest = history.paramsBefore(service, ordinal, 1);
      if (!each.step.nextParams || ranOnNoRank(service, step))
        each.latest = std::move(latest);
      else if (!each.isBound && service.needsTrial(latest))
        each.step.params = *each.step.nextParams;
    }
    (void)runStep(work, runner, work.runs);
    work.blocks.clear();
    std::vector<note::Specialized> results;
    for (const ServiceRun &each : work.runs)
      if (each.latest)
        results.push_back(noteSpecialized(each, ordinal));
    return results;
  }

  /// Then the journal has only the params that the service had before.
  bool ranOnNoRank(const Service &service, int64_t step) const {
    const note::Published *last = history.lastWord(service.key.name, step);
    return last && !last->unfinished && last->blocks == 0 &&
           earlierFile(service, step);
  }

  /// Part of a step that this run set out to write again, and that a later
  /// restart has gone on from as an earlier run left it.
  bool isLeftBehind(const DueService &due, int64_t step,
                    const LoggedStep &logged) const {
    const std::string &name = due.service->key.name;
    return superseded.goesOn(name) && logged.lacksRanksOf(due) &&
           !earlierFile(*due.service, step) &&
           isStepStored(output.stepFile(name, step));
  }

  bool isStored(const DueService &due, int64_t step, const LoggedStep &logged) {
    const Service &service = *due.service;
    bool lacksRanks = logged.lacksRanksOf(due);
    bool noted = history.isComplete(service.key.name, step);
    // Its outputs have no files of their own.
    if (service.program.reduction.window)
      return noted;
    if (std::optional<InputFile> file = earlierFile(service, step)) {
      if (file->complete && !noted && !confirm(service, *file))
        addLogsOf(logged, kept);
      return file->complete;
    }
    if (lacksRanks && wasRedone(service, step)) {
      printDiagnostic("ds: note: a later run has redone step " +
                      std::to_string(step) + " of " + quote(service.key.name) +
                      ", so the part of it in the logs is let go");
      return true;
    }
    // The file may have been retired, or taken away by a user. It is written
    // again only if it is wanted and the logs have the whole step.
    return noted &&
           (service.keepLast > 0 || service.storesInMemory || lacksRanks);
  }

  /// Whether a restart has written the step whole, and perhaps retired it
  /// since.
  bool wasRedone(const Service &service, int64_t step) const {
    std::vector<int64_t> steps = service.keepLast > 0
                                     ? output.steps(service.key.name)
                                     : std::vector{step};
    return std::ranges::any_of(steps, [&](int64_t later) {
      Expected<InputFile> file =
          later >= step
              ? InputFile::open(output.stepFile(service.key.name, later))
              : Error{};
      // Runs' names sort by age.
      return file && file->complete && file->run > run &&
             access(output.runFolder(file->run).c_str(), F_OK) == 0;
    });
  }

  /// A stager can die, or fail, between naming a file and making that durable.
  bool confirm(const Service &service, const InputFile &file) {
    if (Status synced =
            service.sync ? syncPath(file.path.parent_path()) : Status();
        !synced) {
      report(synced.error());
      return false;
    }
    record(file.summary(service.key.name));
    return true;
  }

  note::Specialized noteSpecialized(const ServiceRun &done, uint64_t ordinal) {
    const ServiceStep &step = done.step;
    const Service &service = *step.service;
    note::Specialized result{service.key, ordinal, done.next.params};
    done.printSignals();
    // The missing blocks may yet turn up, and change the answer.
    if (step.missingRanks.empty())
      recordNow(result);
    history.specialized[service.key][ordinal] = result.params;
    return result;
  }

  bool publish(const ServiceStep &step) {
    // An incomplete file gives way only to one with all it has, and more.
    if (std::optional<InputFile> file = earlierFile(*step.service, step.step))
      if (step.missingRanks.size() >= file->missingRanks.size() ||
          !std::ranges::includes(file->missingRanks, step.missingRanks))
        return false;
    std::optional<StoredStep> stored = sink.publish(step);
    auto summary = stored ? std::optional(stored->summary) : std::nullopt;
    if (summary && !summary->complete)
      summary->unfinished = ranksAreAlive;
    record(summary.value_or(note::Published{step.service->key, step.step}));
    own.filesWritten += summary.has_value();
    return summary && summary->complete;
  }

  const OutputFolder &output;
  const std::string run;
  const Communicator &comm;
  const bool retry;
  RunHistory history;
  ServiceRunner runner;
  StepSink sink;
  const Superseded superseded;

  const std::vector<Path> logs;
  const std::vector<uintmax_t> logSizes =
      transformed(comm.isLead() ? logs : std::vector<Path>(), sizeOfLog);
  /// So a step that lacks a block may yet get it.
  const bool ranksAreAlive = std::ranges::any_of(logs, isBeingWritten);
  std::set<size_t> kept, toSetAside;
  std::map<std::string, std::map<int64_t, LoggedStep>> streams;
  Outcome own;
};

} // namespace

uint64_t recoverRun(const OutputFolder &output, RunHistory history,
                    CompileWorker &compiler, const RecoveryOptions &options,
                    const Communicator &comm) {
  return RunRecovery(output, std::move(history), compiler, options, comm)
      .recover();
}

} // namespace ds
