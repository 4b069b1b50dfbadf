#include "runtime/tap/TapLog.h"

#include "runtime/journal/Rescue.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <fcntl.h>
#include <unistd.h>

namespace ds {
namespace {

std::string hostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Path folderNamedBy(const char *variable, const Path &otherwise) {
  const char *named = std::getenv(variable);
  return named && *named ? named : otherwise;
}

/// In the order to try them.
std::vector<Path> chooseRescueFolders(const Path &configured) {
  if (!configured.empty())
    return {absolutePath(configured)};
  Path temporary = absolutePath(folderNamedBy("TMPDIR", "/tmp"));
  Path home = folderNamedBy("HOME", "");
  // A batch system may empty the temporary folder when the job ends, and any
  // system when it starts again.
  if (home.empty())
    return {temporary};
  return {absolutePath(home), temporary};
}

/// All ranks together renew a few hundred leases a second at most.
std::chrono::seconds leaseTermFor(int32_t ranks) {
  return std::max(usualLeaseTerm, std::chrono::seconds(ranks / 100));
}

} // namespace

TapLog::TapLog(const OutputFolder &output, const std::string &job, int32_t rank,
               int32_t ranks, const Path &rescueFolder)
    : rank(rank),
      linkName(
          output.newLog("", OutputFolder::ownerName(rank) + "-on-" + hostName())
              .filename()),
      rescueFolders(chooseRescueFolders(rescueFolder)),
      writer(output.newLog("", OutputFolder::ownerName(rank)),
             leaseTermFor(ranks)),
      output(output), home(output), job(job), anchor(output, job) {}

/// An open log keeps its blocks whatever becomes of its name, so most appends
/// can be spared the look.
Status TapLog::keepInPlace(bool isUrgent) {
  constexpr std::chrono::seconds checkInterval(1);
  std::lock_guard lock(mutex);
  bool isUnused = isUrgent && !lastChecked;
  if (isUnused ||
      (!isUrgent && lastChecked && Clock::now() < *lastChecked + checkInterval))
    return {};
  if (!anchor.holds()) {
    Expected<OutputFolder> moved = anchor.follow();
    if (!moved)
      return Error{anchor.describeLoss() + "; and " + moved.error().message};
    if (rank == 0)
      warn(anchor.describeLoss() +
           "; the ranks now write unfiltered logs, for `ds recover " +
           moved->root.native() + "`");
    home = *moved;
    anchor = FolderAnchor(home, run.empty() ? job : run);
  }
  Status restored = writer.restoreIn(home.runFolder(run));
  if (restored)
    lastChecked = Clock::now();
  return restored;
}

bool TapLog::hasLostItsFolder() {
  std::lock_guard lock(mutex);
  return home.root != output.root || !anchor.holds();
}

Status TapLog::flush(bool sync) {
  Status placed = keepInPlace(/*isUrgent=*/true);
  return placed && sync ? writer.sync() : placed;
}

Status TapLog::join(const std::string &joined) {
  std::lock_guard lock(mutex);
  if (Status moved = writer.moveTo(home.runFolder(joined)); !moved)
    return moved;
  run = joined;
  anchor = FolderAnchor(home, run);
  return {};
}

Status TapLog::openRescue(const Error &why) {
  const Path &rescueFolder = rescueFolders[rescueNumber];
  std::string name = rescueFolder / (std::string(rescuedLogPrefix) + "XXXXXX");
  if (!FileDescriptor(mkostemp(name.data(), O_CLOEXEC)))
    return systemError("write to", rescueFolder);
  rescue.emplace(name);
  Path link = path().parent_path() /
              ((rescueNumber > 0 ? "more-" : "") + linkName.native());
  std::lock_guard lock(mutex);
  bool isLinked = announceRescue(home, link, name);
  warn("rank " + std::to_string(rank) + " " + why.message +
       "; the blocks that it had accepted go to " + quote(name) + " on " +
       hostName() + ". Make room, " +
       (isLinked ? "" : "move that file to " + quote(link.native()) + ", ") +
       "and run `ds recover`");
  return {};
}

Status TapLog::keep(const Block &block) {
  Expected<uint64_t> logged = append(block, /*sync=*/false);
  if (logged)
    return {};
  for (;; rescue.reset(), ++rescueNumber) {
    Status opened = rescue ? Status() : openRescue(logged.error());
    Expected<uint64_t> rescued =
        opened ? rescue->append(block, /*sync=*/true) : opened.error();
    if (rescued)
      return {};
    if (rescueNumber + 1 == rescueFolders.size())
      return Error{logged.error().message + "; and " + rescued.error().message};
  }
}

} // namespace ds
