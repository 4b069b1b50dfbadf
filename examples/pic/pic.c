/* A small particle-in-cell code with the phases and the output of a gyrokinetic
 * one such as GTC. Ions stream along a magnetic field in z and drift across it,
 * in a periodic slab whose planes are divided among the ranks. It writes
 *
 *   "particles"    every ion, in place from an array of structs, now and then
 *   "restart"      each rank's state as plain arrays, at the same steps
 *   "diagnostics"  the density and the potential, at every step
 *
 * and goes on from "restart" if the output folder has one, on any number of
 * ranks.
 *
 *   pic IONS STEPS EVERY */
#include "../check.h"

#include <math.h>
#include <string.h>

enum { Planes = 8, Side = 32, Nodes = Planes * Side * Side, PhaseValues = 5 };
static const double timeStep = 0.25;
/* Charge is summed in whole units, so the order of the ions changes no bit. */
static const double unitsPerCharge = 0x1p30;

typedef struct {
  double x[3], vParallel, weight;
  int64_t id;
} Ion;

static int rank, ranks;
static size_t allIons, ownIons;
static Ion *ions;
static double density[Planes][Side][Side], potential[Planes][Side][Side];

static double fraction(double value) { return value - floor(value); }
static int around(int node) { return (node + Side) % Side; }
static int firstPlane(int owner) {
  return (owner * Planes + ranks - 1) / ranks;
}
static int ownerOf(const Ion *ion) { return (int)ion->x[2] * ranks / Planes; }

static double wrap(double value, double period) {
  double wrapped = value - period * floor(value / period);
  return wrapped < period ? wrapped : 0;
}

static void takeShare(size_t *first) {
  checkRead(ds_share(allIons, rank, ranks, first, &ownIons));
  ions = allocate(ownIons, sizeof(Ion));
}

/* Evenly spread, with more weight in a band, whose edges then roll up. */
static void load(void) {
  size_t first = 0;
  takeShare(&first);
  for (size_t i = 0; i < ownIons; ++i) {
    double n = (double)(first + i);
    double y = Side * fraction(n * 0.7338918566271260);
    ions[i] = (Ion){{Side * fraction(n * 0.8566748838545029), y,
                     Planes * fraction(n * 0.6287067210378087)},
                    4 * fraction(n * 0.5385972572236101) - 2,
                    fabs(y - Side / 2.0) < 4 ? 2 : 1,
                    (int64_t)(first + i)};
  }
}

/* Sends each ion to the rank that has its plane. */
static void shift(void) {
  int *sent = allocate(4 * (size_t)ranks, sizeof(int));
  int *sentAt = sent + ranks, *got = sentAt + ranks, *gotAt = got + ranks;
  for (size_t i = 0; i < ownIons; ++i)
    ++sent[ownerOf(&ions[i])];
  MPI_Alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, MPI_COMM_WORLD);
  for (int other = 0, sentEnd = 0, gotEnd = 0; other < ranks; ++other) {
    sentAt[other] = sentEnd += sent[other];
    gotAt[other] = gotEnd;
    gotEnd += got[other];
  }
  Ion *sorted = allocate(ownIons, sizeof(Ion));
  for (size_t i = ownIons; i-- > 0;)
    sorted[--sentAt[ownerOf(&ions[i])]] = ions[i];

  free(ions);
  ownIons = (size_t)gotAt[ranks - 1] + got[ranks - 1];
  ions = allocate(ownIons, sizeof(Ion));
  MPI_Datatype type;
  MPI_Type_contiguous(sizeof(Ion), MPI_BYTE, &type);
  MPI_Type_commit(&type);
  MPI_Alltoallv(sorted, sent, sentAt, type, ions, got, gotAt, type,
                MPI_COMM_WORLD);
  MPI_Type_free(&type);
  free(sorted);
  free(sent);
}

/* Shares each ion among the four nearest nodes of its plane. */
static void charge(void) {
  static int64_t units[Planes][Side][Side];
  memset(units, 0, sizeof(units));
  for (const Ion *ion = ions; ion < ions + ownIons; ++ion)
    for (int corner = 0; corner < 4; ++corner) {
      int right = corner % 2, up = corner / 2;
      double fx = fraction(ion->x[0]), fy = fraction(ion->x[1]);
      double share = (right ? fx : 1 - fx) * (up ? fy : 1 - fy);
      units[(int)ion->x[2]][around((int)ion->x[1] + up)]
           [around((int)ion->x[0] + right)] +=
          (int64_t)(share * ion->weight * unitsPerCharge);
    }
  for (int z = firstPlane(rank); z < firstPlane(rank + 1); ++z)
    for (int y = 0; y < Side; ++y)
      for (int x = 0; x < Side; ++x)
        density[z][y][x] =
            (double)units[z][y][x] / unitsPerCharge * Nodes / (double)allIons;
}

/* With adiabatic electrons the potential follows the density, smoothed. */
static void smooth(void) {
  for (int z = firstPlane(rank); z < firstPlane(rank + 1); ++z)
    for (int y = 0; y < Side; ++y)
      for (int x = 0; x < Side; ++x)
        potential[z][y][x] =
            density[z][y][x] / 2 - 1 +
            (density[z][y][around(x - 1)] + density[z][y][around(x + 1)] +
             density[z][around(y - 1)][x] + density[z][around(y + 1)][x]) /
                8;
}

/* The E x B drift follows the contours of the potential. */
static void push(void) {
  for (Ion *ion = ions; ion < ions + ownIons; ++ion) {
    double (*phi)[Side] = potential[(int)ion->x[2]];
    int x = (int)ion->x[0], y = (int)ion->x[1];
    int right = around(x + 1), up = around(y + 1);
    double fx = fraction(ion->x[0]), fy = fraction(ion->x[1]);
    double slopeX = (1 - fy) * (phi[y][right] - phi[y][x]) +
                    fy * (phi[up][right] - phi[up][x]);
    double slopeY = (1 - fx) * (phi[up][x] - phi[y][x]) +
                    fx * (phi[up][right] - phi[y][right]);
    ion->x[0] = wrap(ion->x[0] - timeStep * slopeY, Side);
    ion->x[1] = wrap(ion->x[1] + timeStep * slopeX, Side);
    ion->x[2] = wrap(ion->x[2] + timeStep * ion->vParallel, Planes);
  }
}

static ds_stream *beginStep(ds_tap *tap, const char *name, int64_t step) {
  ds_stream *stream = NULL;
  double time = (double)step * timeStep;
  checkWrite(ds_open(tap, name, &stream));
  checkWrite(ds_begin(stream, step));
  checkWrite(ds_put_attr(stream, "time", DS_F64, &time, 1));
  return stream;
}

static void writeDiagnostics(ds_tap *tap, int64_t step) {
  int first = firstPlane(rank);
  ds_box own = {.dims = 3,
                .global = {Planes, Side, Side},
                .offset = {first},
                .count = {firstPlane(rank + 1) - first, Side, Side}};
  ds_stream *stream = beginStep(tap, "diagnostics", step);
  checkWrite(ds_put_grid(stream, "density", DS_F64, density + first, &own));
  checkWrite(ds_put_grid(stream, "potential", DS_F64, potential + first, &own));
  checkWrite(ds_end(stream));
}

static void writeParticles(ds_tap *tap, int64_t step) {
  ds_stream *stream = beginStep(tap, "particles", step);
  size_t n = ownIons, stride = sizeof(Ion);
  checkWrite(ds_put(stream, "x", DS_F64, ions->x, n, 3, stride));
  checkWrite(
      ds_put(stream, "v_parallel", DS_F64, &ions->vParallel, n, 1, stride));
  checkWrite(ds_put(stream, "weight", DS_F64, &ions->weight, n, 1, stride));
  checkWrite(ds_put(stream, "id", DS_I64, &ions->id, n, 1, stride));
  checkWrite(ds_end(stream));
}

static void writeRestart(ds_tap *tap, int64_t step) {
  double (*phase)[PhaseValues] = allocate(ownIons, sizeof(*phase));
  int64_t *ids = allocate(ownIons, sizeof(*ids));
  for (size_t i = 0; i < ownIons; ++i) {
    memcpy(phase[i], &ions[i], sizeof(*phase));
    ids[i] = ions[i].id;
  }
  ds_stream *stream = beginStep(tap, "restart", step);
  checkWrite(
      ds_put_array(stream, "phase", DS_F64, phase, ownIons * PhaseValues));
  checkWrite(ds_put_array(stream, "id", DS_I64, ids, ownIons));
  checkWrite(ds_end(stream));
  free(phase);
  free(ids);
}

/* Any share will do, since `shift` then sends the ions home. */
static void readRestart(ds_step *restart) {
  const ds_field *ids = NULL;
  checkRead(ds_describe_field(restart, "id", &ids));
  if ((size_t)ids->shape[0] != allIons)
    stop("pic: the restart in the output folder has another number of ions");
  size_t first = 0;
  takeShare(&first);
  double (*phase)[PhaseValues] = allocate(ownIons, sizeof(*phase));
  checkRead(ds_get(restart, "phase", DS_F64, phase, first * PhaseValues,
                   ownIons * PhaseValues, 1, 0));
  checkRead(
      ds_get(restart, "id", DS_I64, &ions->id, first, ownIons, 1, sizeof(Ion)));
  for (size_t i = 0; i < ownIons; ++i)
    memcpy(&ions[i], phase[i], sizeof(*phase));
  free(phase);
}

int main(int argc, char **argv) {
  long count = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
  long steps = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
  long every = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
  if (count <= 0 || count > INT32_MAX || steps < 0 || every <= 0) {
    fputs("usage: pic IONS STEPS EVERY\n", stderr);
    return 2;
  }
  allIons = (size_t)count;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  ds_tap *tap = NULL;
  checkWrite(ds_init_mpi(MPI_COMM_WORLD, NULL, &tap));

  int64_t stored = -1;
  ds_step *restart = openCheckpoint("restart", &stored);
  if (restart)
    readRestart(restart);
  else
    load();
  ds_read_release(restart);

  for (int64_t step = stored < 0 ? 0 : stored; step <= steps; ++step) {
    shift();
    charge();
    smooth();
    if (step > stored)
      writeDiagnostics(tap, step);
    if (step > stored && step % every == 0) {
      writeParticles(tap, step);
      writeRestart(tap, step);
    }
    push();
  }

  checkWrite(ds_finalize(tap));
  free(ions);
  MPI_Finalize();
  return 0;
}
