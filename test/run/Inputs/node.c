/* Preloaded, it puts a process on the node $NODE, from 1, of a cluster whose
 * file system keeps locks within a node, as Lustre does with `localflock`. With
 * $NO_LOCKS it has none, as with `noflock`. $BOOT_ID is the node's file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (strcmp(path, "/proc/sys/kernel/random/boot_id") == 0)
    path = getenv("BOOT_ID");
  return REAL(open)(path, flags, mode);
}

/* Each node has a range of every file to itself. */
int fcntl(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  if (command == F_OFD_GETLK || command == F_OFD_SETLK ||
      command == F_OFD_SETLKW) {
    if (*getenv("NO_LOCKS")) {
      errno = ENOSYS;
      return -1;
    }
    const off_t rangeBytes = (off_t)1 << 40;
    struct flock *range = argument;
    range->l_start += rangeBytes * atoi(getenv("NODE"));
    range->l_len = range->l_len ? range->l_len : rangeBytes;
  }
  return REAL(fcntl)(file, command, argument);
}
