// Writes each step that is named, from the atoms in the file atoms.RANK.STEP.
// At the word "hold" it makes the file held.RANK, and waits for held.go.
#include <ds/tap_mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct Atom {
  int64_t id;
  double x[3], v[3];
} atoms[4096];

static void check(int failed, const char *what) {
  if (!failed)
    return;
  fprintf(stderr, "app: %s: %s\n", what, ds_last_error());
  MPI_Abort(MPI_COMM_WORLD, 1);
}
#define CHECK(call) check(call, #call)

int main(int argc, char **argv) {
  int rank;
  ds_tap *tap;
  ds_stream *s;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  CHECK(ds_init_mpi(MPI_COMM_WORLD, NULL, &tap));
  CHECK(ds_open(tap, "atoms", &s));
  for (int i = 1; i < argc; ++i) {
    char name[64];
    if (strcmp(argv[i], "hold") == 0) {
      snprintf(name, sizeof name, "held.%d", rank);
      fclose(fopen(name, "w"));
      while (access("held.go", F_OK) != 0)
        usleep(20000);
      continue;
    }
    snprintf(name, sizeof name, "atoms.%d.%s", rank, argv[i]);
    FILE *file = fopen(name, "rb");
    check(!file, name);
    size_t n = fread(atoms, sizeof *atoms, sizeof atoms / sizeof *atoms, file);
    fclose(file);
    CHECK(ds_begin(s, atoll(argv[i])));
    CHECK(ds_put(s, "id", DS_I64, &atoms->id, n, 1, sizeof *atoms));
    CHECK(ds_put(s, "x", DS_F64, atoms->x, n, 3, sizeof *atoms));
    CHECK(ds_put(s, "v", DS_F64, atoms->v, n, 3, sizeof *atoms));
    CHECK(ds_end(s));
  }
  CHECK(ds_finalize(tap));
  MPI_Finalize();
}
