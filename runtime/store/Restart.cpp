#include "runtime/store/Restart.h"

#include "runtime/journal/RestartMark.h"
#include "runtime/journal/StateFolder.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/series/SeriesWriter.h"
#include "runtime/store/write/Draft.h"
#include "runtime/support/Persist.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <charconv>
#include <fcntl.h>
#include <set>
#include <sys/file.h>
#include <unistd.h>

namespace ds {
namespace {

/// Where a restart takes over a service. Each is an empty file, named
/// SERVICE.STEP.STATE, so that it is there whole or not at all.
struct Takeover {
  std::string service;
  int64_t step = 0;
  /// While it is pending, it holds only if the step's new file is in place.
  enum State : uint8_t { Pending, Begun, Done } state = Begun;
  static constexpr std::array endings = {".pending", ".begun", ".done"};

  std::string fileName() const {
    return service + "." + std::to_string(step) + endings[state];
  }
};

bool isThere(const Path &path) { return access(path.c_str(), F_OK) == 0; }

std::vector<Takeover> takeoversOf(const OutputFolder &output,
                                  const std::string &run) {
  std::vector<Takeover> takeovers;
  for (const Path &file : listFolder(takeoversFolder(output, run))) {
    Takeover takeover{file.stem().stem()};
    for (Takeover::State state : {Takeover::Pending, Takeover::Done})
      if (file.extension() == Takeover::endings[state])
        takeover.state = state;
    if (std::string step = file.stem().extension(); !step.empty())
      std::from_chars(step.data() + 1, step.data() + step.size(),
                      takeover.step);
    if (takeover.fileName() == file.filename())
      takeovers.push_back(std::move(takeover));
  }
  return takeovers;
}

OutputFolder abandonedFolder(const OutputFolder &output,
                             const std::string &run) {
  return asideFolder(output, run + ".abandoned");
}

/// By service, the first step that the runs after `run` have taken over.
std::map<std::string, int64_t> takenOverAfter(const OutputFolder &output,
                                              const std::string &run,
                                              std::string *firstTaker = {}) {
  std::map<std::string, int64_t> firstSteps;
  for (const Path &folder : listFolder(output.runs())) {
    std::string later = folder.filename();
    if (later <= run || isAbandoned(output, later))
      continue;
    for (const Takeover &takeover : takeoversOf(output, later)) {
      if (takeover.state == Takeover::Pending)
        continue;
      if (firstTaker && firstSteps.empty())
        *firstTaker = later;
      int64_t &first =
          firstSteps.emplace(takeover.service, takeover.step).first->second;
      first = std::min(first, takeover.step);
    }
  }
  return firstSteps;
}

/// Moves or links one service's files for one restart.
class Mover {
public:
  Mover(const OutputFolder &output, const std::string &run,
        const std::string &service)
      : output(output), aside(asideFolder(output, run)), run(run),
        service(service) {}

  Status carryOut(Takeover takeover) {
    if (takeover.state == Takeover::Pending) {
      Path path = output.stepFile(service, takeover.step);
      if (Expected<InputFile> file = InputFile::open(path);
          !file || file->run != run || !file->complete)
        return undo(takeover);
      Status done = syncPath(path.parent_path());
      if (done = done ? advance(takeover, Takeover::Begun) : done; !done)
        return done;
    }
    if (Status loosened = loosen(takeover.step); !loosened)
      return loosened;
    std::vector<int64_t> steps;
    for (int64_t step : stepsWithFilesOrParts())
      if (step >= takeover.step && isEarlier(step))
        steps.push_back(step);
    Status done = dropFromIndex(output.index(), service, steps);
    // Newest first: until the end, readers find the old run with no gap.
    for (auto step = steps.rbegin(); done && step != steps.rend(); ++step)
      if (*step > takeover.step)
        done = transfer(*step, /*keep=*/false);
    if (done)
      done = sync();
    if (done)
      done = advance(takeover, Takeover::Done);
    // If this fails, they stay in their files.
    if (done)
      (void)gatherSeries(aside, service);
    bool isSeries = isThere(seriesFile(aside, service));
    if (size_t files = storedSteps(aside, service).size(); done && files > 0)
      printDiagnostic(
          "ds: note: " + quote(service) + " restarts at step " +
          std::to_string(takeover.step) + "; " +
          plural(files, isSeries ? "earlier step" : "earlier file") +
          " set aside in " + quote((aside.root / service).native()));
    return done;
  }

  /// With `keep`, the file also stays where it is.
  Status setAside(int64_t step, bool keep) {
    if (!hasEarlierFile(step))
      return {};
    Status done = loosen(step);
    if (done)
      done = dropFromIndex(output.index(), service, {step});
    if (done)
      done = transfer(step, keep);
    return done ? sync() : done;
  }

  bool hasEarlierFile(int64_t step) const {
    return isStepStored(output.stepFile(service, step)) && isEarlier(step);
  }

  /// Sets the run's own files aside, and brings back those before `end` that it
  /// had set aside. It can be repeated after a kill.
  Status revert(int64_t end) {
    auto isOwn = [&](const std::string &writer) { return writer == run; };
    auto isOther = [&](const std::string &writer) { return writer != run; };
    Status done = SeriesWriter(output, service).scatter(0, isOwn);
    if (done)
      done = SeriesWriter(aside, service).scatter(0, isOther);
    if (!done)
      return done;
    std::vector<int64_t> own, back = aside.steps(service);
    for (int64_t step : output.steps(service))
      if (Expected<InputFile> file =
              InputFile::open(output.stepFile(service, step));
          file && isOwn(file->run))
        own.push_back(step);
    std::erase_if(back, [&](int64_t step) { return step >= end; });
    done = dropFromIndex(output.index(), service, own);
    if (done && isThere(output.stageIndex()))
      done = dropFromIndex(output.stageIndex(), service, own);
    for (int64_t step : own)
      if (done)
        done = moveStep(output, abandonedFolder(output, run), step, isOwn);
    for (int64_t step : back)
      if (done && !isStepStored(output.stepFile(service, step)))
        done = moveStep(aside, output, step, isOther);
    if (done = done ? sync() : done; done)
      for (const OutputFolder &folder :
           {output, aside, abandonedFolder(output, run)})
        (void)gatherSeries(folder, service);
    return done;
  }

private:
  /// Only files can be moved, so earlier runs' steps first leave the series.
  Status loosen(int64_t first) const {
    return SeriesWriter(output, service)
        .scatter(first,
                 [&](const std::string &writer) { return isEarlier(writer); });
  }

  /// Parts first, so that a file is never in place without them.
  Status moveStep(const OutputFolder &source, const OutputFolder &target,
                  int64_t step, auto takesPartsOf) {
    Path from = source.stepFile(service, step),
         to = target.stepFile(service, step);
    Status done;
    for (const Path &part : listFolder(partsFolder(from)))
      if (done && takesPartsOf(runOfPart(part)))
        done = transfer(part, partsFolder(to) / part.filename(), false);
    if (done && isThere(from))
      done = transfer(from, to, /*keep=*/false);
    if (rmdir(partsFolder(from).c_str()) == 0)
      changedFolders.erase(partsFolder(from));
    return done;
  }

  Status advance(Takeover &takeover, Takeover::State state) const {
    Path folder = takeoversFolder(output, run),
         from = folder / takeover.fileName();
    takeover.state = state;
    if (rename(from.c_str(), (folder / takeover.fileName()).c_str()) != 0)
      return systemError("rename", from);
    return syncPath(folder);
  }

  /// Brings back the file that was to be replaced.
  Status undo(const Takeover &takeover) {
    Status done = moveStep(aside, output, takeover.step,
                           [](const std::string &) { return true; });
    if (done)
      done = sync();
    if (done)
      unlink((takeoversFolder(output, run) / takeover.fileName()).c_str());
    return done;
  }

  bool isEarlier(const std::string &writer) const {
    return isEarlierRun(output, writer, run);
  }

  bool isEarlier(int64_t step) const {
    Path path = output.stepFile(service, step);
    if (!isStepStored(path))
      return !earlierParts(path).empty();
    Expected<InputFile> file = InputFile::open(path);
    return !file || isEarlier(file->run);
  }

  std::vector<Path> earlierParts(const Path &stepFile) const {
    std::vector<Path> parts = listFolder(partsFolder(stepFile));
    std::erase_if(
        parts, [&](const Path &part) { return !isEarlier(runOfPart(part)); });
    return parts;
  }

  /// A kill can come between the move of a file and that of its parts.
  std::set<int64_t> stepsWithFilesOrParts() const {
    std::set<int64_t> steps;
    for (const OutputFolder &folder : {output, aside})
      for (int64_t step : folder.steps(service))
        steps.insert(step);
    return steps;
  }

  Status transfer(int64_t step, bool keep) {
    Path from = output.stepFile(service, step),
         to = aside.stepFile(service, step);
    Status done = isThere(from) ? transfer(from, to, keep) : Status();
    for (const Path &part : earlierParts(from))
      if (done)
        done = transfer(part, partsFolder(to) / part.filename(), keep);
    if (rmdir(partsFolder(from).c_str()) == 0)
      changedFolders.erase(partsFolder(from));
    return done;
  }

  Status transfer(const Path &from, const Path &to, bool keep) {
    if (Status made = makeFolders(to.parent_path()); !made)
      return made;
    for (const Path &folder :
         {from.parent_path(), to.parent_path(), aside.root / service,
          aside.root, aside.root.parent_path(), output.root})
      changedFolders.insert(folder);
    if (isThere(to)) {
      if (std::error_code ignored;
          !std::filesystem::equivalent(from, to, ignored))
        return Error{"cannot set " + quote(from.native()) +
                     " aside: " + quote(to.native()) + " is in the way"};
      return keep || unlink(from.c_str()) == 0 ? Status()
                                               : systemError("set aside", from);
    }
    // Some file systems have no hard links.
    if ((keep && link(from.c_str(), to.c_str()) == 0) ||
        rename(from.c_str(), to.c_str()) == 0)
      return {};
    return systemError("set aside", from);
  }

  Status sync() const {
    for (const Path &folder : changedFolders)
      if (Status synced = isThere(folder) ? syncPath(folder) : Status();
          !synced)
        return synced;
    return {};
  }

  const OutputFolder &output;
  const OutputFolder aside;
  const std::string &run, &service;
  std::set<Path> changedFolders;
};

/// A kill can come between the replacement of a file and the end of its parts.
void removeReplacedParts(const OutputFolder &output, const std::string &run) {
  for (const Takeover &takeover : takeoversOf(output, run))
    if (Path file = output.stepFile(takeover.service, takeover.step);
        isThere(file) && isThere(partsFolder(file)))
      removeUnusedParts(file);
}

Path revertedMark(const OutputFolder &output, const std::string &run) {
  return takeoversFolder(output, run) / "reverted";
}

Status revertTakeovers(const OutputFolder &output, const std::string &run) {
  if (isThere(revertedMark(output, run)))
    return {};
  std::map<std::string, int64_t> ends = takenOverAfter(output, run);
  for (const Takeover &takeover : takeoversOf(output, run))
    if (Status done = Mover(output, run, takeover.service)
                          .revert(ends.try_emplace(takeover.service, INT64_MAX)
                                      .first->second);
        !done)
      return done;
  for (const Path &log : asideFolder(output, run).allLogs())
    if (Path home =
            output.runFolder(log.parent_path().filename()) / log.filename();
        rename(log.c_str(), home.c_str()) != 0)
      return systemError("bring back", log);
  return makeFolders(revertedMark(output, run));
}

Status carryOutTakeovers(const OutputFolder &output, const std::string &run) {
  for (const Takeover &takeover : takeoversOf(output, run))
    if (takeover.state != Takeover::Done)
      if (Status done = Mover(output, run, takeover.service).carryOut(takeover);
          !done)
        return done;
  return {};
}

/// Steps need not finish in order, so there may be a second, lower one.
bool hasTakenOver(const OutputFolder &output, const std::string &run,
                  const std::string &service, int64_t step,
                  Takeover::State atLeast) {
  return std::ranges::any_of(
      takeoversOf(output, run), [&](const Takeover &takeover) {
        return takeover.service == service && takeover.step <= step &&
               takeover.state >= atLeast;
      });
}

Status mark(const OutputFolder &output, const std::string &run,
            const Takeover &takeover) {
  if (hasTakenOver(output, run, takeover.service, takeover.step,
                   Takeover::Begun))
    return {};
  Path marker = takeoversFolder(output, run) / takeover.fileName();
  if (!FileDescriptor(persist([&] {
        return open(marker.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
      })))
    return systemError("write", marker);
  return syncPath(marker.parent_path());
}

} // namespace

OutputFolder asideFolder(const OutputFolder &output, const std::string &run) {
  return {output.root / ".superseded" / run};
}

FileDescriptor awaitTurn(const OutputFolder &output, const std::string &run) {
  FileDescriptor turn(open((output.runFolder(run) / "restart.lock").c_str(),
                           O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  (void)uninterrupted([&] { return flock(turn.get(), LOCK_EX); });
  return turn;
}

std::vector<int64_t> stepsSetAside(const OutputFolder &output,
                                   const std::string &run, int64_t after,
                                   int64_t before) {
  std::set<int64_t> found;
  for (const Takeover &takeover : takeoversOf(output, run))
    for (int64_t step : storedSteps(asideFolder(output, run), takeover.service))
      if (after < step && step < before &&
          !isStepStored(output.stepFile(takeover.service, step)))
        found.insert(step);
  return {found.begin(), found.end()};
}

/// Runs' names sort by age. What `ds apply` wrote has no such name.
bool isEarlierRun(const OutputFolder &output, const std::string &writer,
                  const std::string &run) {
  return writer < run || !isThere(output.runFolder(writer));
}

Status markAsRestart(const OutputFolder &output, const std::string &run) {
  Status made = makeFolders(takeoversFolder(output, run));
  return made ? syncPath(output.runFolder(run)) : made;
}

bool isRestart(const OutputFolder &output, const std::string &run) {
  return hasRestartMark(output, run);
}

Status supersedeFrom(const OutputFolder &output, const std::string &run,
                     const std::string &service, int64_t step) {
  if (!isRestart(output, run))
    return {};
  FileDescriptor turn = awaitTurn(output, run);
  Status marked = mark(output, run, {service, step});
  return marked ? carryOutTakeovers(output, run) : marked;
}

bool givesWay(const OutputFolder &output, const std::string &run,
              const std::string &service, int64_t step) {
  return isRestart(output, run) &&
         Mover(output, run, service).hasEarlierFile(step);
}

Status putInPlace(const OutputFolder &output, const std::string &run,
                  const std::string &service, int64_t step, const Path &draft,
                  const std::function<Status()> &rename) {
  Mover mover(output, run, service);
  if (!isRestart(output, run) ||
      (hasTakenOver(output, run, service, step, Takeover::Done) &&
       !mover.hasEarlierFile(step)))
    return rename();
  FileDescriptor turn = awaitTurn(output, run);
  Expected<InputFile> file = InputFile::open(draft);
  if (!file)
    return file.error();
  if (!file->complete && mover.hasEarlierFile(step))
    return Error{quote(output.stepFile(service, step).native()) +
                 " stays as an earlier run left it, since the restart's step "
                 "lacks " +
                 plural(file->missingRanks.size(), "rank") +
                 "; the other ranks' blocks are kept in logs"};
  if (!file->complete)
    return rename();
  Status done = mark(output, run, {service, step, Takeover::Pending});
  if (done)
    done = mover.setAside(step, /*keep=*/true);
  if (done)
    done = rename();
  // The step is safe whatever comes of this, and recovery finishes it.
  if (Status settled = carryOutTakeovers(output, run); !settled)
    report(settled.error());
  return done;
}

Status passOver(const OutputFolder &output, const std::string &run,
                const std::string &service, int64_t step) {
  if (!isRestart(output, run))
    return {};
  Status done = supersedeFrom(output, run, service, step);
  return done ? Mover(output, run, service).setAside(step, /*keep=*/false)
              : done;
}

Status abandon(const OutputFolder &output, const std::string &dead) {
  Status done = carryOutTakeovers(output, dead);
  if (done)
    done = makeFolders(abandonedMark(output, dead));
  if (done)
    done = syncPath(takeoversFolder(output, dead));
  if (done)
    done = revertTakeovers(output, dead);
  if (Path files = abandonedFolder(output, dead).root; done && isThere(files))
    printDiagnostic(
        "ds: note: this launch goes on from a newer checkpoint than the one "
        "before it did, so that one's files are now in " +
        quote(files.native()) + ", and those that it had set aside are back");
  return done;
}

Status finishSettingAside(const OutputFolder &output) {
  for (const Path &folder : listFolder(output.runs())) {
    if (!isRestart(output, folder.filename()))
      continue;
    FileDescriptor turn = awaitTurn(output, folder.filename());
    if (Status done = isAbandoned(output, folder.filename())
                          ? revertTakeovers(output, folder.filename())
                          : carryOutTakeovers(output, folder.filename());
        !done)
      return done;
    removeReplacedParts(output, folder.filename());
  }
  return {};
}

Superseded::Superseded(const OutputFolder &output, const std::string &run)
    : isWhole(isAbandoned(output, run)) {
  std::string firstTaker;
  firstSteps = takenOverAfter(output, run, &firstTaker);
  if (!empty())
    logFolder = (isWhole ? abandonedFolder(output, run)
                         : asideFolder(output, firstTaker))
                    .runFolder(run);
}

bool Superseded::contains(const std::string &service, int64_t step) const {
  auto first = firstSteps.find(service);
  return isWhole || (first != firstSteps.end() && step >= first->second);
}

Status Superseded::setAside(const Path &log) const {
  Path state = logFolder.parent_path().parent_path();
  if (Status made = makeStateFolder({state.parent_path()}); !made)
    return made;
  if (Status made = makeFolders(logFolder); !made)
    return made;
  // With its journal, `ds recover` can finish it there.
  Path journal = log.parent_path() / "journal";
  std::error_code failure;
  std::filesystem::copy_file(journal, logFolder / journal.filename(),
                             std::filesystem::copy_options::overwrite_existing,
                             failure);
  if (failure)
    errno = failure.value();
  if (failure || rename(log.c_str(), (logFolder / log.filename()).c_str()) != 0)
    return systemError("set aside", log);
  return {};
}

} // namespace ds
