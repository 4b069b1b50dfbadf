#include "runtime/tap/TapLog.h"

#include "runtime/format/Report.h"
#include "runtime/format/Text.h"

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

Path temporaryFolder() {
  const char *named = std::getenv("TMPDIR");
  return named && *named ? named : "/tmp";
}

} // namespace

TapLog::TapLog(const OutputFolder &output, const std::string &run, int32_t rank,
               const Path &rescueFolder)
    : LogWriter(output.newLog(run, OutputFolder::ownerName(rank))), rank(rank),
      linkName(
          output
              .newLog(run, OutputFolder::ownerName(rank) + "-on-" + hostName())
              .filename()),
      rescueFolder(absolutePath(rescueFolder.empty() ? temporaryFolder()
                                                     : rescueFolder)) {}

Status TapLog::openRescue(const Error &why) {
  std::string name = rescueFolder / (std::string(rescuedLogPrefix) + "XXXXXX");
  if (!FileDescriptor(mkostemp(name.data(), O_CLOEXEC)))
    return systemError("write to", rescueFolder);
  rescue.emplace(name);
  Path link = path().parent_path() / linkName;
  // A short link takes no block of the disk.
  bool isLinked = symlink(name.c_str(), link.c_str()) == 0;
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
  Status opened = rescue ? Status() : openRescue(logged.error());
  Expected<uint64_t> rescued =
      opened ? rescue->append(block, /*sync=*/true) : opened.error();
  if (rescued)
    return {};
  return Error{logged.error().message + "; and " + rescued.error().message};
}

} // namespace ds
