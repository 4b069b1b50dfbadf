/* Preloaded, it remembers as NFS does that the contact file was missing, until
 * this process opens a folder. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_bool isMissing;

static int isContact(const char *path) {
  const char *last = strrchr(path, '/');
  return last && strcmp(last, "/contact") == 0;
}

int stat(const char *path, struct stat *status) {
  if (isContact(path) && isMissing) {
    errno = ENOENT;
    return -1;
  }
  int result = REAL(stat)(path, status);
  if (isContact(path))
    isMissing = result != 0;
  return result;
}

int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  if (flags & O_DIRECTORY)
    isMissing = 0;
  return REAL(open)(path, flags, mode);
}
