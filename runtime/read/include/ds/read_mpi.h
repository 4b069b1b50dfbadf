/* Inline, so that the interface itself is tied to no MPI. */
#ifndef DS_READ_MPI_H
#define DS_READ_MPI_H

#include <ds/read.h>
#include <mpi.h>

static inline int ds_minimum_mpi(int64_t *values, int count, void *comm) {
  return MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MIN,
                       *(MPI_Comm *)comm) != MPI_SUCCESS;
}

/* Collective: all ranks open the same newest step, or all fail. */
static inline int ds_read_newest_mpi(MPI_Comm comm, ds_reader *reader,
                                     ds_step **step) {
  int rank = -1;
  MPI_Comm_rank(comm, &rank);
  return ds_read_newest_agreed(reader, rank, ds_minimum_mpi, &comm, step);
}

#endif
