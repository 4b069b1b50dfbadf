/* Preloaded, it makes step files behave as on NFS, with each process on a host
 * of its own. Linux widens a write to the whole pages that it has cached
 * (nfs_can_extend_write), and here that cache never learns of another's writes.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { pageBytes = 4096 };

struct Cache {
  char path[PATH_MAX];
  char *pages;
  size_t sizeBytes;
  struct Cache *next;
};

static struct Cache *cacheOf(const char *path) {
  static struct Cache *all;
  for (struct Cache *each = all; each; each = each->next)
    if (strcmp(each->path, path) == 0)
      return each;
  struct Cache *made = calloc(1, sizeof *made);
  strcpy(made->path, path);
  made->next = all;
  return all = made;
}

ssize_t pwrite(int file, const void *data, size_t size, off_t offset) {
  char name[32], path[PATH_MAX] = "";
  struct stat status;
  snprintf(name, sizeof name, "/proc/self/fd/%d", file);
  if (readlink(name, path, sizeof path - 1) < 0 || fstat(file, &status) != 0 ||
      !(strstr(path, "/.draft") || strstr(path, ".parts/")))
    return REAL(pwrite)(file, data, size, offset);

  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  struct Cache *cache = cacheOf(path);
  size_t first = offset / pageBytes * pageBytes, last = offset + size,
         end = (last + pageBytes - 1) / pageBytes * pageBytes;
  if (end > cache->sizeBytes) {
    cache->pages = realloc(cache->pages, end);
    memset(cache->pages + cache->sizeBytes, 0, end - cache->sizeBytes);
    cache->sizeBytes = end;
  }
  memcpy(cache->pages + offset, data, size);
  if (end > (size_t)status.st_size)
    end = last > (size_t)status.st_size ? last : (size_t)status.st_size;
  ssize_t written =
      REAL(pwrite)(file, cache->pages + first, end - first, first);
  pthread_mutex_unlock(&mutex);
  return written < 0 ? written : (ssize_t)size;
}
ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset) {
  return pwrite(file, data, size, offset);
}

/* $NFS_EXPORTER is the MPI rank, if any, that sees the disk as a local one. */
int statfs(const char *path, struct statfs *status) {
  const char *exporter = getenv("NFS_EXPORTER"), *rank = getenv("PMIX_RANK");
  int result = REAL(statfs)(path, status);
  if (strstr(path, "/out") && !(exporter && rank && !strcmp(exporter, rank)))
    status->f_type = NFS_SUPER_MAGIC;
  return result;
}
int statfs64(const char *path, struct statfs64 *status) {
  return statfs(path, (struct statfs *)status);
}
