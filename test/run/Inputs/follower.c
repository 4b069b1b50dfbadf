// follower OUT SERVICE LAST: the ranks follow a service together, and each
// saves its share of every step. Once all have LAST, the application may end.
#include <ds/read.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  int64_t id;
  double x[3];
} Atom;

static void check(int status) {
  if (status == DS_OK)
    return;
  fprintf(stderr, "%s\n", ds_read_last_error());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static int64_t save(ds_step *step, int rank, int ranks) {
  const ds_step_info *info = NULL;
  size_t first = 0, count = 0;
  check(ds_describe(step, &info));
  check(ds_share(info->records, rank, ranks, &first, &count));
  Atom *atoms = calloc(count, sizeof(Atom));
  check(ds_get(step, "id", DS_I64, &atoms->id, first, count, 1, sizeof(Atom)));
  check(ds_get(step, "x", DS_F64, atoms->x, first, count, 3, sizeof(Atom)));
  char name[64];
  snprintf(name, sizeof name, "got.%ld.%d", (long)info->number, rank);
  FILE *file = fopen(name, "wb");
  fwrite(atoms, sizeof(Atom), count, file);
  fclose(file);
  free(atoms);
  return info->number;
}

int main(int argc, char **argv) {
  int rank = 0, ranks = 0, status = DS_OK;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  ds_reader *reader = NULL;
  ds_step *step = NULL;
  check(ds_read_open(argv[1], argv[2], 0, &reader));
  for (int64_t last = -1;
       (status = ds_read_next(reader, last, 120, &step)) == DS_OK;) {
    last = save(step, rank, ranks);
    check(ds_read_release(step));
    MPI_Barrier(MPI_COMM_WORLD);
    if (last == atoi(argv[3]))
      fclose(fopen("written.go", "w"));
  }
  check(status == DS_ERR_ENDED ? DS_OK : status);
  check(ds_read_close(reader));
  return MPI_Finalize();
}
