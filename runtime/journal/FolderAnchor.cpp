#include "runtime/journal/FolderAnchor.h"

#include "runtime/journal/StateFolder.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <atomic>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr uint64_t maxJournalBytes = uint64_t{1} << 32;

std::atomic<const FolderAnchor *> guarded = nullptr;

bool isMissing(int failure) { return failure == ENOENT || failure == ENOTDIR; }

/// It leads to the open file even if that has no name left.
Path pathOf(const FileDescriptor &file) {
  return "/proc/self/fd/" + std::to_string(file.get());
}

} // namespace

bool isDisplaced(int file, const Path &path) {
  struct stat open{}, named{};
  if (stat(path.c_str(), &named) != 0)
    return isMissing(errno);
  if (fstat(file, &open) != 0)
    return errno == ESTALE;
  return open.st_ino != named.st_ino;
}

FolderAnchor::FolderAnchor(OutputFolder output, std::string run)
    : output(std::move(output)), run(std::move(run)),
      anchor(open(anchorIn(this->output).c_str(), O_RDONLY | O_CLOEXEC)) {}

Path FolderAnchor::anchorIn(const OutputFolder &folder) const {
  return run.empty() ? folder.state() : folder.journal(run);
}

bool FolderAnchor::holds() const {
  // No other folder has a run of this name.
  return run.empty() ? !isDisplaced(anchor.get(), output.state())
                     : access(output.journal(run).c_str(), F_OK) == 0 ||
                           !isMissing(errno);
}

std::optional<OutputFolder> FolderAnchor::whereMoved() const {
  std::error_code failure;
  OutputFolder moved{std::filesystem::read_symlink(pathOf(anchor), failure)};
  for ([[maybe_unused]] const Path &level : anchorIn({}))
    moved.root = moved.root.parent_path();
  if (failure || isDisplaced(anchor.get(), anchorIn(moved)))
    return std::nullopt;
  return moved;
}

Expected<OutputFolder> FolderAnchor::follow() const {
  if (std::optional<OutputFolder> moved = whereMoved())
    return *moved;
  OutputFolder spare{absolutePath(output.root).native() + "." +
                     (run.empty() ? "unclaimed" : run)};
  Status made = makeStateFolder(spare);
  if (made)
    made = makeFolders(spare.runFolder(run));
  // Over NFS a deleted file cannot be read. Recovery then asks for ds.toml.
  Expected<std::string> journal =
      run.empty() ? Error{} : readFile(pathOf(anchor), maxJournalBytes);
  std::error_code isAbsent;
  if (made && journal &&
      (std::filesystem::file_size(spare.journal(run), isAbsent) <
           journal->size() ||
       isAbsent))
    made = writePrivateFile(spare.journal(run), *journal);
  return made ? Expected<OutputFolder>(spare) : made.error();
}

std::string FolderAnchor::describeLoss() const {
  return "the output folder " + quote(output.root.native()) +
         " has been moved or removed";
}

void guardFolder(const OutputFolder &output, const std::string &run) {
  guarded = new FolderAnchor(output, run);
  setFolderGuard(checkGuardedFolder);
}

void checkGuardedFolder() {
  const FolderAnchor *anchor = guarded;
  if (!anchor || anchor->holds())
    return;
  report({anchor->describeLoss() + ", so " + program_invocation_short_name +
          " stops writing to it"});
  _exit(EXIT_FAILURE);
}

} // namespace ds
