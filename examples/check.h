/* How the examples handle a call that fails. */
#ifndef EXAMPLES_CHECK_H
#define EXAMPLES_CHECK_H

#include <ds/read_mpi.h>
#include <ds/tap_mpi.h>
#include <stdio.h>
#include <stdlib.h>

_Noreturn static inline void stop(const char *why) {
  fprintf(stderr, "%s\n", why);
  MPI_Abort(MPI_COMM_WORLD, 1);
  abort();
}

static inline void checkWrite(int status) {
  if (status != DS_OK)
    stop(ds_last_error());
}

static inline void checkRead(int status) {
  if (status != DS_OK)
    stop(ds_read_last_error());
}

static inline void *allocate(size_t count, size_t size) {
  void *memory = calloc(count + 1, size);
  if (!memory)
    stop("out of memory");
  return memory;
}

/* Collective. The newest complete step of a service in this job's own output
 * folder, or NULL on the first run. */
static inline ds_step *openCheckpoint(const char *service, int64_t *number) {
  ds_reader *reader = NULL;
  ds_step *step = NULL;
  const ds_step_info *info = NULL;
  checkRead(ds_read_open(NULL, service, 0, &reader));
  int status = ds_read_newest_mpi(MPI_COMM_WORLD, reader, &step);
  ds_read_close(reader);
  if (status == DS_ERR_NOT_FOUND)
    return NULL;
  checkRead(status);
  checkRead(ds_describe(step, &info));
  *number = info->number;
  return step;
}

#endif
