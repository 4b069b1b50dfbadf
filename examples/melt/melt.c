/* Runs a LAMMPS input script and writes its atoms as the stream "atoms".
 *
 *   melt SCRIPT STEPS EVERY [LAMMPS options]
 *
 * The script sets the system up and does not run it. */
#define LAMMPS_LIB_MPI
#include <ds/tap_mpi.h>
#include <lammps/library.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int status) {
  if (status != DS_OK) {
    fprintf(stderr, "melt: %s\n", ds_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

/* LAMMPS keeps a vector per atom as rows of one array, which a rank with no
 * atoms may lack. */
static const double *rows(void *lammps, const char *name) {
  double **table = (double **)lammps_extract_atom(lammps, name);
  return table ? table[0] : NULL;
}

static void writeAtoms(void *lammps, ds_stream *atoms, long step) {
  size_t count = (size_t)lammps_extract_setting(lammps, "nlocal");
  ds_type idType =
      lammps_extract_setting(lammps, "tagint") == 8 ? DS_I64 : DS_I32;
  double time = (double)step * *(double *)lammps_extract_global(lammps, "dt");

  check(ds_begin(atoms, step));
  check(ds_put(atoms, "id", idType, lammps_extract_atom(lammps, "id"), count, 1,
               0));
  check(ds_put(atoms, "type", DS_I32, lammps_extract_atom(lammps, "type"),
               count, 1, 0));
  check(ds_put(atoms, "x", DS_F64, rows(lammps, "x"), count, 3, 0));
  check(ds_put(atoms, "v", DS_F64, rows(lammps, "v"), count, 3, 0));
  check(ds_put_attr(atoms, "time", DS_F64, &time, 1));
  check(ds_end(atoms));
}

int main(int argc, char **argv) {
  long steps = argc > 3 ? strtol(argv[2], NULL, 10) : -1;
  long every = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
  if (steps < 0 || every <= 0) {
    fputs("usage: melt SCRIPT STEPS EVERY [LAMMPS options]\n", stderr);
    return 2;
  }
  MPI_Init(&argc, &argv);
  ds_tap *tap = NULL;
  ds_stream *atoms = NULL;
  check(ds_init_mpi(MPI_COMM_WORLD, NULL, &tap));
  check(ds_open(tap, "atoms", &atoms));

  /* LAMMPS takes its first argument for the program's name. */
  void *lammps = lammps_open(argc - 3, argv + 3, MPI_COMM_WORLD, NULL);
  lammps_file(lammps, argv[1]);
  lammps_command(lammps, "run 0 post no");
  writeAtoms(lammps, atoms, 0);

  char advance[64];
  snprintf(advance, sizeof(advance), "run %ld pre no post no", every);
  for (long step = every; step <= steps; step += every) {
    lammps_command(lammps, advance);
    writeAtoms(lammps, atoms, step);
  }

  check(ds_finalize(tap));
  lammps_close(lammps);
  MPI_Finalize();
  return 0;
}
