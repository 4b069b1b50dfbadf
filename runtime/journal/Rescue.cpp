#include "runtime/journal/Rescue.h"

#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <fcntl.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr uint64_t maxListBytes = 1 << 30;
/// For a few hundred lines.
constexpr off_t reservedBytes = 64 << 10;
/// Put over the start of a line. The file is never cut, since a rank may be
/// adding to it.
constexpr std::string_view linkedMark = "#";

Path listOf(const OutputFolder &output) { return output.state() / "rescued"; }

} // namespace

void prepareForRescues(const OutputFolder &output) {
  FileDescriptor made(
      open(listOf(output).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  // Not every file system can.
  fallocate(made.get(), FALLOC_FL_KEEP_SIZE, 0, reservedBytes);
}

bool announceRescue(const OutputFolder &output, const Path &link,
                    const Path &log) {
  // A short link takes no block of the disk.
  if (symlink(log.c_str(), link.c_str()) == 0)
    return true;
  std::string line = link.lexically_relative(output.state()).native() + "\t" +
                     log.native() + "\n";
  FileDescriptor list(
      open(listOf(output).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (write(list.get(), line.data(), line.size()) == std::ssize(line))
    return true;
  // A hole takes no block either, and shows that a line is missing.
  if (Expected<uint64_t> sizeBytes = fileSize(list.get())) [[maybe_unused]]
    int grown = ftruncate(list.get(), off_t(*sizeBytes + 1));
  return false;
}

std::vector<Path> linkRescuedLogs(const OutputFolder &output) {
  Path list = listOf(output);
  Expected<std::string> text = readFile(list, maxListBytes);
  if (!text)
    return {};
  std::vector<Path> unlinked;
  for (size_t at = 0, end = 0; at < text->size(); at = end + 1) {
    end = std::min(text->find('\n', at), text->size());
    std::string line = text->substr(at, end - at);
    if (line.starts_with(linkedMark))
      continue;
    size_t tab = line.find('\t');
    Path name = line.substr(0, tab),
         link = output.runFolder(name.parent_path() == "unclaimed"
                                     ? ""
                                     : name.parent_path().filename()) /
                name.filename();
    if (tab == std::string::npos || line.find('\0') != std::string::npos) {
      report({"a rank had to leave blocks in its rescue folder, and had no "
              "room to note where. Move each file named ds-rescued-* there as "
              "the rank's warning said, and then delete " +
              quote(list.native())});
      unlinked.push_back(list);
    } else if (std::string log = line.substr(tab + 1);
               symlink(log.c_str(), link.c_str()) != 0 && errno != EEXIST) {
      report(systemError("make a link to the rescued blocks in", log));
      unlinked.push_back(link);
    } else {
      FileDescriptor file(open(list.c_str(), O_WRONLY | O_CLOEXEC));
      (void)writeAt(file.get(), at, asBytes(linkedMark), list);
    }
  }
  return unlinked;
}

} // namespace ds
