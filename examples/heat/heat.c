/* Heat spreads from a hot spot in a unit cube whose walls are held at 0. Writes
 * the temperature as the stream "heat", and goes on from the service
 * "checkpoint" if the output folder has one, on any number of ranks.
 *
 *   heat CELLS STEPS EVERY
 *
 * Dimensions are in the order z, y, x. */
#include "../check.h"

/* The time step over the spacing squared; stable up to 1/6. */
static const double courant = 0.125;

typedef struct {
  ds_box box; /* this rank's cells, with one layer of ghosts */
  double spacing;
  double *now, *next;
  ptrdiff_t stride[3];
  MPI_Comm ranks;
  MPI_Datatype face[3];
} Solver;

/* Owned cells count from 1. */
static ptrdiff_t at(const Solver *solver, int64_t z, int64_t y, int64_t x) {
  return z * solver->stride[0] + y * solver->stride[1] + x;
}

static Solver decompose(int cells) {
  Solver solver = {.box.dims = 3, .spacing = 1.0 / (cells + 1)};
  int size = 0, shape[3] = {0}, periodic[3] = {0}, place[3], inMemory[3];
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Dims_create(size, 3, shape);
  MPI_Cart_create(MPI_COMM_WORLD, 3, shape, periodic, 0, &solver.ranks);
  MPI_Cart_get(solver.ranks, 3, shape, periodic, place);
  if (shape[0] > cells)
    stop("heat: there are more ranks along z than cells");

  ptrdiff_t length = 1;
  for (int d = 2; d >= 0; --d) {
    size_t first = 0, count = 0;
    checkRead(ds_share(cells, place[d], shape[d], &first, &count));
    solver.box.global[d] = cells;
    solver.box.offset[d] = (int64_t)first;
    solver.box.count[d] = (int64_t)count;
    solver.box.ghost_lo[d] = solver.box.ghost_hi[d] = 1;
    inMemory[d] = (int)count + 2;
    solver.stride[d] = length;
    length *= inMemory[d];
  }
  for (int d = 0; d < 3; ++d) {
    int layer[3] = {inMemory[0], inMemory[1], inMemory[2]}, corner[3] = {0};
    layer[d] = 1;
    MPI_Type_create_subarray(3, inMemory, layer, corner, MPI_ORDER_C,
                             MPI_DOUBLE, &solver.face[d]);
    MPI_Type_commit(&solver.face[d]);
  }
  solver.now = allocate(length, sizeof(double));
  solver.next = allocate(length, sizeof(double));
  return solver;
}

/* Ghosts at a wall have no neighbour, and stay 0. */
static void exchangeGhosts(Solver *solver) {
  for (int d = 0; d < 3; ++d) {
    int below = 0, above = 0;
    MPI_Cart_shift(solver->ranks, d, 1, &below, &above);
    ptrdiff_t layer = solver->stride[d];
    double *low = solver->now, *high = low + (solver->box.count[d] + 1) * layer;
    MPI_Datatype face = solver->face[d];
    MPI_Sendrecv(low + layer, 1, face, below, 0, high, 1, face, above, 0,
                 solver->ranks, MPI_STATUS_IGNORE);
    MPI_Sendrecv(high - layer, 1, face, above, 0, low, 1, face, below, 0,
                 solver->ranks, MPI_STATUS_IGNORE);
  }
}

static void ignite(Solver *solver) {
  const ds_box *box = &solver->box;
  for (int64_t z = 1; z <= box->count[0]; ++z)
    for (int64_t y = 1; y <= box->count[1]; ++y)
      for (int64_t x = 1; x <= box->count[2]; ++x) {
        double dz = (double)(box->offset[0] + z) * solver->spacing - 0.3;
        double dy = (double)(box->offset[1] + y) * solver->spacing - 0.45;
        double dx = (double)(box->offset[2] + x) * solver->spacing - 0.6;
        solver->now[at(solver, z, y, x)] =
            2000 / (1 + 50 * (dx * dx + dy * dy + dz * dz));
      }
}

static void advance(Solver *solver) {
  const ptrdiff_t plane = solver->stride[0], row = solver->stride[1];
  for (int64_t z = 1; z <= solver->box.count[0]; ++z)
    for (int64_t y = 1; y <= solver->box.count[1]; ++y)
      for (int64_t x = 1; x <= solver->box.count[2]; ++x) {
        const double *t = solver->now + at(solver, z, y, x);
        double around = t[-plane] + t[plane] + t[-row] + t[row] + t[-1] + t[1];
        solver->next[at(solver, z, y, x)] = *t + courant * (around - 6 * *t);
      }
  double *old = solver->now;
  solver->now = solver->next;
  solver->next = old;
}

/* The ghosts are current, so operators can read a cell's neighbours. */
static void output(const Solver *solver, ds_stream *stream, int64_t step) {
  double h = solver->spacing, origin[3] = {h, h, h};
  double time = (double)step * courant * h * h;
  checkWrite(ds_begin(stream, step));
  checkWrite(ds_put_grid(stream, "T", DS_F64, solver->now, &solver->box));
  checkWrite(ds_put_attr(stream, "time", DS_F64, &time, 1));
  checkWrite(ds_put_attr(stream, "origin", DS_F64, origin, 3));
  checkWrite(ds_put_attr(stream, "spacing", DS_F64, &h, 1));
  checkWrite(ds_end(stream));
}

int main(int argc, char **argv) {
  long cells = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
  long steps = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
  long every = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
  if (cells <= 0 || cells > 100000 || steps < 0 || every <= 0) {
    fputs("usage: heat CELLS STEPS EVERY\n", stderr);
    return 2;
  }
  MPI_Init(&argc, &argv);
  Solver solver = decompose((int)cells);
  ds_tap *tap = NULL;
  ds_stream *stream = NULL;
  checkWrite(ds_init_mpi(MPI_COMM_WORLD, NULL, &tap));
  checkWrite(ds_open(tap, "heat", &stream));

  int64_t step = 0;
  ds_step *checkpoint = openCheckpoint("checkpoint", &step);
  if (checkpoint)
    checkRead(ds_get_grid(checkpoint, "T", DS_F64, solver.now, 1, &solver.box));
  else
    ignite(&solver);
  exchangeGhosts(&solver);
  if (checkpoint)
    ds_read_release(checkpoint);
  else
    output(&solver, stream, step);

  while (++step <= steps) {
    advance(&solver);
    exchangeGhosts(&solver);
    if (step % every == 0)
      output(&solver, stream, step);
  }

  checkWrite(ds_finalize(tap));
  free(solver.now);
  free(solver.next);
  MPI_Finalize();
  return 0;
}
