/* Tears a sheet in LAMMPS, and writes its atoms as the stream "atoms", until
 * the event "halfway" says that the crack has reached the middle.
 *
 *   crack SCRIPT STEPS EVERY */
#define LAMMPS_LIB_MPI
#include "../check.h"
#include <lammps/library.h>

/* The box's length along each periodic axis, and 0 along the others. */
static void putPeriod(void *lammps, ds_stream *atoms) {
  double lo[3], hi[3], tilts[3], period[3] = {0};
  int isPeriodic[3], changes = 0;
  lammps_extract_box(lammps, lo, hi, &tilts[0], &tilts[1], &tilts[2],
                     isPeriodic, &changes);
  int dims = lammps_extract_setting(lammps, "dimension");
  for (int d = 0; d < dims; ++d)
    period[d] = isPeriodic[d] ? hi[d] - lo[d] : 0;
  checkWrite(ds_put_attr(atoms, "period", DS_F64, period, 3));
}

static void writeAtoms(void *lammps, ds_stream *atoms, long step) {
  size_t count = (size_t)lammps_extract_setting(lammps, "nlocal");
  double **x = (double **)lammps_extract_atom(lammps, "x");
  double **v = (double **)lammps_extract_atom(lammps, "v");
  const double *neighbors = lammps_extract_fix(
      lammps, "neighbors", LMP_STYLE_ATOM, LMP_TYPE_VECTOR, 0, 0);

  checkWrite(ds_begin(atoms, step));
  checkWrite(ds_put(atoms, "x", DS_F64, x ? x[0] : NULL, count, 3, 0));
  checkWrite(ds_put(atoms, "v", DS_F64, v ? v[0] : NULL, count, 3, 0));
  checkWrite(ds_put(atoms, "neighbors", DS_F64, neighbors, count, 1, 0));
  putPeriod(lammps, atoms);
  checkWrite(ds_end(atoms));
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  long steps = argc == 4 ? strtol(argv[2], NULL, 10) : -1;
  long every = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
  if (steps < 0 || every <= 0)
    stop("usage: crack SCRIPT STEPS EVERY");
  ds_tap *tap = NULL;
  ds_stream *atoms = NULL;
  checkWrite(ds_init_mpi(MPI_COMM_WORLD, NULL, &tap));
  checkWrite(ds_open(tap, "atoms", &atoms));

  char *options[] = {argv[0], "-screen", "none",  "-log",
                     "none",  "-var",    "every", argv[3]};
  void *lammps = lammps_open(8, options, MPI_COMM_WORLD, NULL);
  lammps_file(lammps, argv[1]);
  lammps_command(lammps, "run 0 post no");

  char advance[64];
  snprintf(advance, sizeof(advance), "run %ld pre no post no", every);
  int64_t isHalfway = 0;
  for (long step = every; step <= steps && !isHalfway; step += every) {
    lammps_command(lammps, advance);
    writeAtoms(lammps, atoms, step);
    /* Every rank gets the same answer, so none is left in a collective. */
    checkWrite(ds_get_event(atoms, "halfway", &isHalfway));
  }

  checkWrite(ds_finalize(tap));
  lammps_close(lammps);
  MPI_Finalize();
  return 0;
}
