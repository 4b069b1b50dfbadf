#include "runtime/store/write/Draft.h"

#include "runtime/store/Restart.h"
#include "runtime/store/read/InputFile.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/write/Retention.h"
#include "runtime/support/Persist.h"
#include "runtime/support/Text.h"

#include <charconv>
#include <unistd.h>

namespace ds {
namespace {

constexpr std::string_view draftPrefix = ".draft";

hid_t createFile(const Path &path) {
  return H5Fcreate(path.c_str(), H5F_ACC_TRUNC, hdf5::timeless(H5P_FILE_CREATE),
                   hdf5::checksummedAccess());
}

std::optional<int64_t> stepOfDraft(const Path &file) {
  std::string name = file.filename();
  const char *end = name.data() + name.size();
  int64_t step = -1;
  if (!name.starts_with(draftPrefix) ||
      std::from_chars(name.data() + draftPrefix.size(), end, step).ptr != end ||
      step < 0)
    return std::nullopt;
  return step;
}

} // namespace

Draft::Draft(const OutputFolder &output, const Service &service, int64_t step,
             std::string run)
    : output(output), stepFile(output.stepFile(service.key.name, step)),
      step(step), run(std::move(run)), sync(service.sync),
      retires(service.keepLast > 0) {}

Path Draft::path() const {
  return folder() / (std::string(draftPrefix) + std::to_string(step));
}

Path Draft::partName(const std::string &part) const {
  // The file that this one replaces has parts too, until the last moment.
  return partsFolder(stepFile).filename() / (run + "." + part + ".h5");
}

Status Draft::fill(const std::function<hid_t()> &open,
                   const Writer &write) const {
  hdf5::beginWork();
  Status written;
  if (hdf5::Handle file(open()); file.valid())
    written = write(file);
  if (std::optional<std::string> failure = hdf5::takeFailure();
      failure && written)
    written = Error{*failure};
  return written ? written
                 : Error{"cannot write " + quote(stepFile.native()) + ": " +
                         written.error().message};
}

Status Draft::create(const Writer &write) const {
  if (retires)
    if (Status noted = spareOverlappedSteps(output, run, service(), step);
        !noted)
      return noted;
  if (!givesWay(output, run, service(), step) && !checkReplaceable(stepFile))
    return Error{
        describeStepAt(stepFile) +
        " exists and is not replaced; the blocks are kept in logs. To "
        "set the earlier run's steps aside, give `ds run` --restart, or "
        "afterwards run `ds recover --restart`"};
  bool newFolder = access(folder().c_str(), F_OK) != 0;
  if (Status made = makeFolders(folder()); !made)
    return made;
  if (newFolder && sync)
    if (Status synced = syncPath(folder().parent_path()); !synced)
      return synced;
  return fill([&] { return createFile(path()); }, write);
}

Status Draft::amend(const Writer &write) const {
  return fill(
      [&] {
        return H5Fopen(path().c_str(), H5F_ACC_RDWR, hdf5::checksummedAccess());
      },
      write);
}

Status Draft::createPart(const std::string &name, const Writer &write) const {
  Path part = folder() / partName(name);
  Status written = makeFolders(part.parent_path());
  if (written)
    written = fill([&] { return createFile(part); }, write);
  return written && sync ? syncPath(part) : written;
}

void Draft::removeParts(bool ofThisRun, bool ofOthers) const {
  std::vector<Path> parts = listFolder(partsFolder(stepFile));
  for (const Path &part : parts)
    if (runOfPart(part) == run ? ofThisRun : ofOthers)
      unlink(part.c_str());
  if (!parts.empty())
    rmdir(partsFolder(stepFile).c_str());
}

Status Draft::rename(bool hasParts) const {
  Status done = sync ? syncPath(path()) : Status();
  if (done && sync && hasParts)
    done = syncPath(partsFolder(stepFile));
  if (!done)
    return done;
  return putInPlace(output, run, service(), step, path(), [&]() -> Status {
    if (persist([&] { return ::rename(path().c_str(), stepFile.c_str()); }))
      return systemError("write", stepFile);
    return {};
  });
}

Status Draft::publish(const Status &written, bool hasParts) const {
  if (Status named = written ? rename(hasParts) : written; !named) {
    unlink(path().c_str());
    removeParts(hasParts, false);
    return named;
  }
  Status durable = sync ? syncPath(folder()) : Status();
  if (durable)
    removeParts(!hasParts, true);
  return durable;
}

Path partsFolder(Path stepFile) { return stepFile.replace_extension("parts"); }

std::string runOfPart(const Path &part) { return part.stem().stem(); }

void removeUnusedParts(const Path &stepFile) {
  Expected<InputFile> file = InputFile::open(stepFile);
  if (!file && access(stepFile.c_str(), F_OK) == 0)
    return;
  for (const Path &part : listFolder(partsFolder(stepFile)))
    if (!file || file->parts.empty() || runOfPart(part) != file->run)
      unlink(part.c_str());
  rmdir(partsFolder(stepFile).c_str());
}

void removeDrafts(const OutputFolder &output,
                  const std::function<bool(const std::string &)> &hasWriters) {
  for (const Path &folder : listFolder(output.root))
    for (const Path &file : listFolder(folder))
      if (std::optional<int64_t> step = stepOfDraft(file);
          step && !(hasWriters && hasWriters(folder.filename()))) {
        // Other parts that have no file may be a user's, half moved.
        removeUnusedParts(output.stepFile(folder.filename(), *step));
        unlink(file.c_str());
      }
  // The contact file's, and the mark of a relaunch.
  for (const Path &file : listFolder(output.state()))
    if (file.stem() == output.contact().filename() && file.has_extension())
      unlink(file.c_str());
}

bool isPartialWindow(const Path &path) {
  Expected<InputFile> file = InputFile::open(path);
  const Attribute *partial = file ? file->attributes.find("partial") : nullptr;
  if (!partial || partial->numbers() != std::vector{1.0})
    return false;
  Expected<hdf5::Handle> opened = hdf5::openFile(path);
  return opened && hdf5::exists(*opened, std::string("/ds/") + windowStepsName);
}

Status checkReplaceable(const Path &path) {
  if (!isStepStored(path))
    return {};
  if (Expected<InputFile> old = InputFile::open(path);
      old && (!old->complete || isPartialWindow(path)))
    return {};
  return Error{describeStepAt(path) +
               " exists and is not replaced; move it away, or write to another "
               "folder"};
}

} // namespace ds
