#include "runtime/support/Process.h"

#include <algorithm>
#include <csignal>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace ds {

Expected<pid_t> spawn(const std::vector<std::string> &command,
                      const SpawnOptions &options) {
  std::vector<char *> arguments;
  for (const std::string &word : command)
    arguments.push_back(const_cast<char *>(word.c_str()));
  arguments.push_back(nullptr);

  std::vector<char *> variables;
  for (const std::string &variable : options.variables)
    variables.push_back(const_cast<char *>(variable.c_str()));
  for (char **inherited = environ; *inherited; ++inherited)
    if (std::ranges::none_of(options.variables, [&](const std::string &own) {
          return std::string_view(*inherited)
              .starts_with(own.substr(0, own.find('=') + 1));
        }))
      variables.push_back(*inherited);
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
  if (code == 0)
    return child;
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

int shellStatus(int waitStatus) {
  return WIFSIGNALED(waitStatus) ? 128 + WTERMSIG(waitStatus)
                                 : WEXITSTATUS(waitStatus);
}

int awaitExit(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return shellStatus(status);
}

} // namespace ds
