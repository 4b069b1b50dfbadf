#include "runtime/journal/OutputFolder.h"

#include "runtime/support/Lists.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cinttypes>
#include <ctime>
#include <fcntl.h>
#include <random>

namespace ds {

Path OutputFolder::stepFile(const std::string &service, int64_t step) const {
  std::array<char, 32> name{};
  std::snprintf(name.data(), name.size(), "step-%08" PRId64 ".h5", step);
  return root / service / name.data();
}

std::vector<int64_t> OutputFolder::steps(const std::string &service) const {
  constexpr std::string_view prefix = "step-";
  std::vector<int64_t> found;
  for (const Path &file : listFolder(root / service)) {
    std::string name = file.filename();
    int64_t step = -1;
    if (name.starts_with(prefix))
      std::from_chars(name.data() + prefix.size(), name.data() + name.size(),
                      step);
    if (step >= 0 && stepFile(service, step) == file)
      found.push_back(step);
  }
  std::ranges::sort(found);
  return found;
}

void OutputFolder::forgetMissingNames() const {
  FileDescriptor opened(
      open(state().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

std::vector<std::string> OutputFolder::runNames() const {
  return transformed(listFolder(runs()),
                     [](const Path &run) { return run.filename().native(); });
}

Path OutputFolder::newLog(const std::string &run,
                          const std::string &owner) const {
  return runFolder(run) / (owner + "." + uniqueName() + ".log");
}

std::vector<Path> OutputFolder::logs(const std::string &run) const {
  std::vector<Path> files = listFolder(runFolder(run));
  std::erase_if(files,
                [](const Path &file) { return file.extension() != ".log"; });
  return files;
}

std::vector<Path> OutputFolder::allLogs() const {
  std::vector<Path> files = logs("");
  for (const std::string &run : runNames())
    appendAll(files, logs(run));
  return files;
}

std::string OutputFolder::ownerOf(const Path &log) { return log.stem().stem(); }

std::string uniqueName() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm parts{};
  gmtime_r(&now.tv_sec, &parts);
  std::array<char, 64> name{};
  size_t length =
      std::strftime(name.data(), name.size(), "%Y%m%dT%H%M%S", &parts);
  std::snprintf(name.data() + length, name.size() - length, "-%06ld-%08x",
                now.tv_nsec / 1000, static_cast<unsigned>(randomNumber()));
  return name.data();
}

uint64_t randomNumber() {
  std::random_device source("/dev/urandom");
  return uint64_t{source()} << 32 | source();
}

} // namespace ds
