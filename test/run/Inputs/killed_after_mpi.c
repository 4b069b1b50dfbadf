/* Kills rank 1 as soon as it has left MPI, as a launcher may once another rank
 * has failed. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

int PMPI_Finalize(void);

int MPI_Finalize(void) {
  const char *rank = getenv("OMPI_COMM_WORLD_RANK");
  int status = PMPI_Finalize();
  if (rank && strcmp(rank, "1") == 0)
    raise(SIGKILL);
  return status;
}
