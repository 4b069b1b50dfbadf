#include "runtime/support/Lease.h"

#include "runtime/support/FileLock.h"
#include "runtime/support/Persist.h"
#include "runtime/support/Text.h"
#include "runtime/support/Threads.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

using WallClock = std::chrono::system_clock;

constexpr std::string_view leaseExtension = ".lease";
constexpr int renewalsPerTerm = 5;
constexpr std::chrono::milliseconds leasePollInterval(200);

/// A rescued log's lease is with the log, and not with the link to it.
Path leaseOf(const Path &path) {
  std::error_code isNoLink;
  Path target = std::filesystem::read_symlink(path, isNoLink);
  Path file = isNoLink ? path : path.parent_path() / target;
  return file.parent_path() /
         ("." + file.filename().native() + std::string(leaseExtension));
}

/// The one line of a lease.
struct Holder {
  /// Processes under one kernel see each other's locks, if there are any.
  std::string kernel;
  std::string pidNamespace;
  pid_t pid = 0;
  int32_t termSeconds = 0;
};

Holder thisProcess() {
  Holder own{"unknown", "unknown", getpid()};
  if (Expected<std::string> id =
          readFile("/proc/sys/kernel/random/boot_id", 128))
    own.kernel = id->substr(0, id->find('\n'));
  std::error_code failure;
  if (Path space = std::filesystem::read_symlink("/proc/self/ns/pid", failure);
      !failure)
    own.pidNamespace = space;
  return own;
}

/// Its parent may not have reaped it yet.
bool hasEnded(pid_t pid) {
  Expected<std::string> state =
      readFile("/proc/" + std::to_string(pid) + "/stat", 4096);
  return state ? state->find(") Z ") != std::string::npos
               : kill(pid, 0) != 0 && errno == ESRCH;
}

/// When a lease that may be a live process's was last renewed. Absent if there
/// is none, it has run out, or this host knows better.
std::optional<WallClock::time_point> lastRenewal(const Path &lease,
                                                 bool hasLocks) {
  // NFS asks its server for a file's times when the file is opened.
  FileDescriptor file(open(lease.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 256> text{};
  struct stat status{};
  Holder holder;
  if (!file || fstat(file.get(), &status) != 0 ||
      read(file.get(), text.data(), text.size() - 1) <= 0 ||
      !(std::istringstream(text.data()) >> holder.kernel >>
        holder.pidNamespace >> holder.pid >> holder.termSeconds))
    return std::nullopt;
  static const Holder own = thisProcess();
  if (holder.kernel == own.kernel && own.kernel != "unknown" &&
      (hasLocks ||
       (holder.pidNamespace == own.pidNamespace && hasEnded(holder.pid))))
    return std::nullopt;
  WallClock::time_point renewed = WallClock::from_time_t(status.st_mtime);
  if (WallClock::now() > renewed + std::chrono::seconds(holder.termSeconds))
    return std::nullopt;
  return renewed;
}

struct Evidence {
  bool isLocked = false;
  std::optional<WallClock::time_point> renewed; ///< Only if it is not locked.
};

Evidence evidenceOf(const Path &path) {
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::optional<bool> isLocked = isLockedByAnother(file.get());
  if (isLocked.value_or(false))
    return {.isLocked = true};
  return {.renewed = lastRenewal(leaseOf(path), isLocked.has_value())};
}

} // namespace

Lease::Lease(const Path &path, std::chrono::seconds term)
    : name(leaseOf(path).filename()) {
  folder = FileDescriptor(open(
      absolutePath(leaseOf(path)).parent_path().c_str(), O_PATH | O_CLOEXEC));
  unlinkat(folder.get(), name.c_str(), 0);
  FileDescriptor made(persist([&] {
    return openat(folder.get(), name.c_str(),
                  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }));
  contested = !made && errno == EEXIST;
  if (!made)
    return;
  Holder own = thisProcess();
  std::string line =
      join({own.kernel, own.pidNamespace, std::to_string(own.pid),
            std::to_string(term.count())},
           " ") +
      "\n";
  if (!writeAt(made.get(), 0, asBytes(line), name)) {
    unlinkat(folder.get(), name.c_str(), 0);
    return;
  }
  // Closing a descriptor is what sends the text to a file server.
  file = FileDescriptor(fcntl(made.get(), F_DUPFD_CLOEXEC, 0));
  made = {};
  renew();
  thread = startQuietThread("ds-lease", [this, term] {
    for (std::unique_lock lock(mutex); !changed.wait_for(
             lock, term / renewalsPerTerm, [this] { return stopping; });)
      renew();
  });
}

/// By this host's clock, since a file server's may be further from the
/// reader's.
void Lease::renew() const {
  std::array<timespec, 2> times{};
  clock_gettime(CLOCK_REALTIME, times.data());
  times[1] = times[0];
  futimens(file.get(), times.data());
}

Lease::~Lease() {
  if (!thread.joinable())
    return;
  if (std::lock_guard lock(mutex); true)
    stopping = true;
  changed.notify_one();
  thread.join();
  struct stat own{}, named{};
  bool isOwn = fstat(file.get(), &own) == 0 &&
               fstatat(folder.get(), name.c_str(), &named, 0) == 0 &&
               own.st_ino == named.st_ino;
  file = {};
  if (isOwn)
    unlinkat(folder.get(), name.c_str(), 0);
}

bool isBeingWritten(const Path &path) {
  Evidence found = evidenceOf(path);
  return found.isLocked || found.renewed;
}

void awaitLeases(const std::vector<Path> &paths) {
  std::vector<std::pair<Path, WallClock::time_point>> doubtful;
  for (const Path &path : paths)
    if (std::optional<WallClock::time_point> renewed = evidenceOf(path).renewed)
      doubtful.emplace_back(path, *renewed);
  if (!doubtful.empty())
    printDiagnostic("ds: note: waiting to see whether the process that has " +
                    quote(doubtful.front().first.native()) +
                    " open is still alive");
  while (!doubtful.empty()) {
    if (evidenceOf(doubtful.back().first).renewed == doubtful.back().second)
      std::this_thread::sleep_for(leasePollInterval);
    else
      doubtful.pop_back();
  }
}

void removeLease(const Path &path) { unlink(leaseOf(path).c_str()); }

} // namespace ds
