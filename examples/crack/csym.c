/* Central symmetry. Each pair of an atom's nearest neighbours, at offsets a and
 * b, has a value |a + b|^2, which is 0 if they are opposite. "csym" is the sum
 * of the smallest of those, one for every two neighbours.
 *
 * It signals "break" if that is over "threshold" between "lo" and "hi". */
#include "cells.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MaxNearest = 32, MaxPairs = MaxNearest * (MaxNearest - 1) / 2 };

static double cutoff, threshold = INFINITY;
static size_t nearest;
/* A surface has no symmetry to lose, so these should leave it out. */
static double lo[3] = {-INFINITY, -INFINITY, -INFINITY};
static double hi[3] = {INFINITY, INFINITY, INFINITY};

static int readNearest(ds_stage *stage) {
  double number = 12;
  int status = stage->number_option(stage, "nearest", &number, 1);
  if (number >= 2 && number <= MaxNearest && fmod(number, 2) == 0) {
    nearest = (size_t)number;
    return status;
  }
  char why[80];
  snprintf(why, sizeof(why), "'nearest' must be an even number from 2 to %d",
           MaxNearest);
  return stage->fail(stage, why);
}

int ds_plugin_start(ds_stage *stage) {
  int status = readCutoff(stage, &cutoff);
  if (status == DS_OK)
    status = readNearest(stage);
  if (status == DS_OK)
    status = stage->number_option(stage, "threshold", &threshold, 1);
  if (status == DS_OK)
    status = stage->number_option(stage, "lo", lo, 3);
  if (status == DS_OK)
    status = stage->number_option(stage, "hi", hi, 3);
  return status;
}

static int byValue(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static int byDistance(const void *left, const void *right) {
  return byValue(&((const Neighbor *)left)->distanceSquared,
                 &((const Neighbor *)right)->distanceSquared);
}

static double centralSymmetry(Neighbor *neighbors, size_t count) {
  if (count < nearest)
    return 0; /* LAMMPS's convention. */
  qsort(neighbors, count, sizeof(Neighbor), byDistance);
  double values[MaxPairs];
  size_t pairs = 0;
  for (size_t a = 0; a < nearest; ++a)
    for (size_t b = 0; b < a; ++b) {
      double value = 0;
      for (int d = 0; d < 3; ++d) {
        double sum = neighbors[a].offset[d] + neighbors[b].offset[d];
        value += sum * sum;
      }
      values[pairs++] = value;
    }
  qsort(values, pairs, sizeof(double), byValue);
  double total = 0;
  for (size_t i = 0; i < nearest / 2; ++i)
    total += values[i];
  return total;
}

static bool isWatched(const double x[3]) {
  for (int d = 0; d < 3; ++d)
    if (x[d] < lo[d] || x[d] > hi[d])
      return false;
  return true;
}

static int putSymmetry(ds_stage *stage, const Cells *cells) {
  double *csym = calloc(cells->atoms + 1, sizeof(double));
  if (!csym)
    return stage->fail(stage, "out of memory");
  bool isBroken = false;
  int status = DS_OK;
  for (size_t atom = 0; atom < cells->atoms && status == DS_OK; ++atom) {
    Neighbor neighbors[MaxNeighbors];
    size_t count = 0;
    status = findNeighbors(stage, cells, atom, neighbors, &count);
    csym[atom] = centralSymmetry(neighbors, count);
    isBroken |= csym[atom] > threshold && isWatched(cells->x[atom]);
  }
  if (status == DS_OK)
    status = stage->put(stage, "csym", DS_F64, csym, cells->atoms, 1, 0);
  free(csym);
  return status == DS_OK && isBroken ? stage->signal(stage, "break") : status;
}

int ds_plugin_step(ds_stage *stage) {
  Cells cells;
  int status = makeCells(stage, cutoff, &cells);
  if (status == DS_OK)
    status = putSymmetry(stage, &cells);
  freeCells(&cells);
  return status == DS_OK ? stage->keep(stage, "x") : status;
}
