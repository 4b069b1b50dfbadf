/* Prints the CPU time that Bonds takes on periodic fcc crystals of many sizes.
 * It stands in for a worker, so no time goes to files. */
#include <ds/plugin.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { Sizes = 4, SmallestSide = 8, Rounds = 5, FccBonds = 12 };
static const double spacing = 1.75, cutoff = 1.5;

typedef struct Crystal {
  size_t atoms;
  double (*x)[3], period[3];
} Crystal;

static int fail(ds_stage *stage, const char *message) {
  (void)stage;
  fprintf(stderr, "time-bonds: %s\n", message);
  exit(1);
}

static Crystal makeCrystal(size_t side) {
  Crystal crystal = {4 * side * side * side};
  crystal.x = calloc(crystal.atoms, sizeof(*crystal.x));
  if (!crystal.x)
    fail(NULL, "out of memory");
  for (size_t d = 0, stride = 4; d < 3; ++d, stride *= side) {
    crystal.period[d] = spacing * (double)side;
    for (size_t atom = 0; atom < crystal.atoms; ++atom) {
      size_t cube = atom / stride % side, site = atom % 4;
      double within = site == 3 || site == d ? 0 : 0.5;
      crystal.x[atom][d] = spacing * ((double)cube + within);
    }
  }
  return crystal;
}

static int getCutoff(ds_stage *stage, const char *name, double *values,
                     size_t count) {
  (void)stage, (void)name, (void)count;
  *values = cutoff;
  return DS_OK;
}

static int get(ds_stage *stage, const char *name, ds_values *values) {
  const Crystal *crystal = stage->state;
  *values = strcmp(name, "x") == 0
                ? (ds_values){DS_F64, crystal->x, crystal->atoms, 3}
                : (ds_values){DS_F64, crystal->period, 3, 1};
  return DS_OK;
}

static int put(ds_stage *stage, const char *name, ds_type type,
               const void *data, size_t count, size_t components,
               size_t stride) {
  (void)name, (void)type, (void)components, (void)stride;
  for (size_t atom = 0; atom < count; ++atom)
    if (((const int32_t *)data)[atom] != FccBonds)
      fail(stage, "an atom has the wrong number of bonds");
  return DS_OK;
}

static int putArray(ds_stage *stage, const char *name, ds_type type,
                    const void *data, size_t count) {
  (void)stage, (void)name, (void)type, (void)data, (void)count;
  return DS_OK;
}

static int keep(ds_stage *stage, const char *name) {
  (void)stage, (void)name;
  return DS_OK;
}

int main(void) {
  ds_stage stage = {.version = DS_PLUGIN_VERSION,
                    .ranks = 1,
                    .number_option = getCutoff,
                    .get = get,
                    .get_attr = get,
                    .put = put,
                    .put_array = putArray,
                    .keep = keep,
                    .fail = fail};
  ds_plugin_start(&stage);
  Crystal crystals[Sizes];
  double leastSeconds[Sizes];
  for (int i = 0; i < Sizes; ++i) {
    crystals[i] = makeCrystal((size_t)SmallestSide << i);
    leastSeconds[i] = INFINITY;
  }
  /* The sizes take turns, as a shared machine's speed drifts. */
  for (int round = 0; round < Rounds; ++round)
    for (int i = 0; i < Sizes; ++i) {
      stage.state = &crystals[i];
      clock_t start = clock();
      ds_plugin_step(&stage);
      double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
      leastSeconds[i] = fmin(leastSeconds[i], seconds);
    }
  printf("%10s %10s %12s\n", "atoms", "CPU ms", "ns per atom");
  for (int i = 0; i < Sizes; ++i) {
    printf("%10zu %10.1f %12.0f\n", crystals[i].atoms, 1e3 * leastSeconds[i],
           1e9 * leastSeconds[i] / (double)crystals[i].atoms);
    free(crystals[i].x);
  }
  return 0;
}
