/* Inline, so that the library itself is tied to no MPI. */
#ifndef DS_TAP_MPI_H
#define DS_TAP_MPI_H

#include <ds/tap.h>
#include <mpi.h>

/* ds_init with the communicator's rank and size. */
static inline int ds_init_mpi(MPI_Comm comm, const char *config, ds_tap **tap) {
  int rank = -1, ranks = 0, started = 0, ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  /* MPI would abort on these; ds_init reports that there are no ranks. */
  if (started && !ended && comm != MPI_COMM_NULL) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
  }
  return ds_init(rank, ranks, config, tap);
}

#endif
