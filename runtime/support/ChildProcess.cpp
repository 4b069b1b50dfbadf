#include "runtime/support/ChildProcess.h"

#include "runtime/support/Environment.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace ds {

Status ChildProcess::start(const std::vector<std::string> &command,
                           const SpawnOptions &options) {
  std::vector<char *> arguments;
  for (const std::string &word : command)
    arguments.push_back(const_cast<char *>(word.c_str()));
  arguments.push_back(nullptr);

  std::vector<char *> variables;
  for (const std::string &variable : options.variables)
    variables.push_back(const_cast<char *>(variable.c_str()));
  std::unique_lock lock(environmentMutex);
  for (char **inherited = environ; *inherited; ++inherited)
    if (std::ranges::none_of(options.variables, [&](const std::string &own) {
          return std::string_view(*inherited)
              .starts_with(own.substr(0, own.find('=') + 1));
        }))
      variables.push_back(*inherited);
  lock.unlock();
  variables.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  if (options.input >= 0)
    posix_spawn_file_actions_adddup2(&files, options.input, STDIN_FILENO);
  if (options.output >= 0)
    posix_spawn_file_actions_adddup2(&files, options.output, STDOUT_FILENO);
  if (!options.folder.empty())
    posix_spawn_file_actions_addchdir_np(&files, options.folder.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETSIGMASK |
                       (options.ownProcessGroup ? POSIX_SPAWN_SETPGROUP : 0));

  pid_t child = 0;
  int code = posix_spawnp(&child, arguments[0], &files, &attributes,
                          arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (code == 0) {
    parent = getpid();
    process = child;
    return {};
  }
  errno = code;
  Error failure = systemError("run", command[0]);
  errno = code;
  return failure;
}

Expected<std::pair<FileDescriptor, FileDescriptor>> makeSocketPair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0,
                 ends) != 0)
    return systemError("make a socket pair");
  return std::pair(FileDescriptor(ends[0]), FileDescriptor(ends[1]));
}

void blockSignal(int number) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

Expected<FileDescriptor>
ChildProcess::startWithLifeline(const std::vector<std::string> &command,
                                SpawnOptions options) {
  auto ends = makeSocketPair();
  if (!ends)
    return ends.error();
  if (options.blocksOnInput)
    fcntl(ends->second.get(), F_SETFL, 0);
  options.input = ends->second.get();
  options.ownProcessGroup = true;
  if (Status started = start(command, options); !started)
    return started.error();
  return std::move(ends->first);
}

void ChildProcess::signal(int number) {
  if (std::lock_guard lock(reaping); isRunning())
    kill(process, number);
}

void ChildProcess::signalGroup(int number) {
  if (std::lock_guard lock(reaping); isRunning())
    kill(-process, number);
}

bool ChildProcess::hasEnded() const {
  siginfo_t ended{};
  return isRunning() &&
         waitid(P_PID, process, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         ended.si_pid != 0;
}

int ChildProcess::wait() {
  if (!isRunning())
    return 0;
  siginfo_t ended{};
  while (waitid(P_PID, process, &ended, WEXITED | WNOWAIT) < 0 &&
         errno == EINTR) {
  }
  std::lock_guard lock(reaping);
  int status = 0;
  waitpid(process.exchange(0), &status, WNOHANG);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string describeExit(int shellStatus) {
  int signal = shellStatus - 128;
  return signal > 0 && signal < NSIG
             ? "was killed by signal " + std::to_string(signal) + " (" +
                   strsignal(signal) + ")"
             : "ended with status " + std::to_string(shellStatus);
}

bool RestartPolicy::allowsAnother() {
  std::error_code isMissing;
  uint64_t sizeBytes = std::filesystem::file_size(progress, isMissing);
  if (!isMissing && std::exchange(progressBytes, sizeBytes) != sizeBytes)
    fruitless = 0;
  return fruitless++ < maxFruitless;
}

} // namespace ds
