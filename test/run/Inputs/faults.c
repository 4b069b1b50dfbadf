/* Preloaded, it makes calls fail as a bad disk or a dying process would.
 * faults.py sets its variables, and says what they mean. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum Outcome { Proceed, Fail, Shorten };

static const char *setting(const char *name) {
  const char *value = getenv(name);
  return value ? value : "";
}

static int isSwitchedOn(void) {
  return access(setting("FAULT_SWITCH"), F_OK) == 0;
}

static int isListed(const char *word, const char *variable) {
  char padded[NAME_MAX + 3];
  snprintf(padded, sizeof padded, " %s ", word);
  return strstr(setting(variable), padded) != NULL;
}

static int isFirstOn(const char *path) {
  static atomic_char seen[1 << 20];
  unsigned hash = 0;
  for (; *path; ++path)
    hash = hash * 131 + (unsigned char)*path;
  return !atomic_exchange(&seen[hash % sizeof seen], 1);
}

/* Returns how many calls have been noted, by all processes. */
static long note(const char *variable) {
  int file = syscall(SYS_openat, AT_FDCWD, setting(variable),
                     O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  long count = write(file, "x", 1) == 1 ? lseek(file, 0, SEEK_CUR) : 0;
  syscall(SYS_close, file);
  return count;
}

/* What a failed fsync may do to the pages that it could not write. */
static void forgetData(const char *path) {
  static const char zeros[256];
  int file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY);
  syscall(SYS_pwrite64, file, zeros, sizeof zeros,
          lseek(file, 0, SEEK_END) / 2);
  syscall(SYS_close, file);
}

static enum Outcome onPath(const char *call, const char *path) {
  if (!isListed(call, "FAULT_CALLS") || !strstr(path, setting("FAULT_PATH")) ||
      !strstr(program_invocation_short_name, setting("FAULT_PROGRAM")) ||
      !isSwitchedOn() || (*setting("FAULT_ONCE") && !isFirstOn(path)) ||
      note("FAULT_SEEN") <= atol(setting("FAULT_AFTER")))
    return Proceed;
  note("FAULT_HITS");
  const char *effect = setting("FAULT_EFFECT");
  if (strcmp(effect, "short") == 0)
    return Shorten;
  if (strcmp(effect, "crash") == 0)
    raise(SIGKILL);
  if (strcmp(effect, "stall") == 0) {
    while (isSwitchedOn())
      usleep(2000);
    return Proceed;
  }
  if (strcmp(effect, "slow") == 0) {
    sleep(3);
    return Proceed;
  }
  int forgets = strcmp(effect, "forget") == 0;
  if (forgets)
    forgetData(path);
  errno = forgets ? EIO : atoi(effect);
  return Fail;
}

static enum Outcome onFile(const char *call, int file) {
  char name[32], path[PATH_MAX] = "";
  snprintf(name, sizeof name, "/proc/self/fd/%d", file);
  if (!isListed(call, "FAULT_CALLS") ||
      readlink(name, path, sizeof path - 1) < 0)
    return Proceed;
  return onPath(call, path);
}

ssize_t pwrite(int file, const void *data, size_t size, off_t offset) {
  enum Outcome outcome = onFile("pwrite", file);
  if (outcome == Fail)
    return -1;
  return REAL(pwrite)(file, data, outcome == Shorten ? (size + 1) / 2 : size,
                      offset);
}
ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset) {
  return pwrite(file, data, size, offset);
}

static int openWith(const char *path, int flags, va_list rest) {
  mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  if (flags & O_CREAT && onPath("create", path) == Fail)
    return -1;
  return REAL(open)(path, flags, mode);
}
#define DEFINE_OPEN(name)                                                      \
  int name(const char *path, int flags, ...) {                                 \
    va_list rest;                                                              \
    va_start(rest, flags);                                                     \
    int file = openWith(path, flags, rest);                                    \
    va_end(rest);                                                              \
    return file;                                                               \
  }
DEFINE_OPEN(open)
DEFINE_OPEN(open64)

/* The descriptor goes, whatever close says. */
int close(int file) {
  int wasWritten = (fcntl(file, F_GETFL) & O_ACCMODE) != O_RDONLY;
  int fails = wasWritten && onFile("close", file) == Fail, cause = errno;
  int result = REAL(close)(file);
  errno = fails ? cause : errno;
  return fails ? -1 : result;
}

int fsync(int file) {
  return onFile("sync", file) == Fail ? -1 : REAL(fsync)(file);
}
int fdatasync(int file) {
  return onFile("sync", file) == Fail ? -1 : REAL(fdatasync)(file);
}
int rename(const char *from, const char *to) {
  return onPath("rename", from) == Fail ? -1 : REAL(rename)(from, to);
}
int link(const char *from, const char *to) {
  return onPath("link", from) == Fail ? -1 : REAL(link)(from, to);
}
int unlink(const char *path) {
  return onPath("unlink", path) == Fail ? -1 : REAL(unlink)(path);
}
int mkdir(const char *path, mode_t mode) {
  return onPath("mkdir", path) == Fail ? -1 : REAL(mkdir)(path, mode);
}
void *mmap(void *at, size_t size, int access, int flags, int file,
           off_t offset) {
  if (file >= 0 && flags & MAP_SHARED && onFile("share", file) == Fail)
    return MAP_FAILED;
  return (void *)syscall(SYS_mmap, at, size, access, flags, file, offset);
}
ssize_t sendmsg(int file, const struct msghdr *message, int flags) {
  return onFile("send", file) == Fail ? -1
                                      : REAL(sendmsg)(file, message, flags);
}
