// Writes one step, then computes and communicates until the step has been
// stored.

#include <ds/tap_mpi.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  // A sanitizer's symbolizer cannot load an instrumented library.
  unsetenv("LD_PRELOAD");
  MPI_Init(&argc, &argv);
  ds_tap *tap = NULL;
  ds_stream *stream = NULL;
  int hints = argc > 1, value = 7, isStored = 0;
  int failed = ds_init_mpi(MPI_COMM_WORLD, NULL, &tap) ||
               ds_open(tap, "atoms", &stream) || ds_begin(stream, 0) ||
               ds_put(stream, "n", DS_I32, &value, 1, 1, 0) || ds_end(stream);
  while (!failed && !isStored) {
    failed |= hints && ds_compute_begin(tap);
    for (double end = MPI_Wtime() + 0.05; MPI_Wtime() < end;)
      isStored = access("out/atoms/step-00000000.h5", F_OK) == 0;
    failed |= hints && ds_compute_end(tap);
    MPI_Allreduce(MPI_IN_PLACE, &isStored, 1, MPI_INT, MPI_LAND,
                  MPI_COMM_WORLD);
  }
  failed |= ds_finalize(tap);
  MPI_Finalize();
  return failed;
}
