#include "cells.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An open axis wraps around after this many cells too, so that a cell's number
 * fits in 64 bits. Atoms that then share a cell fail the test of distance. */
enum { MaxCellsPerAxis = 1 << 21 };

struct Member {
  double x[3]; /* A copy, so that a bucket is read from one place. */
  uint64_t cell;
  int32_t atom;
};

int readCutoff(ds_stage *stage, double *cutoff) {
  *cutoff = 0;
  int status = stage->number_option(stage, "cutoff", cutoff, 1);
  if (status == DS_OK && !(*cutoff > 0 && isfinite(*cutoff)))
    return stage->fail(stage, "it needs the option 'cutoff', above 0");
  return status;
}

static int readPositions(ds_stage *stage, Cells *cells) {
  if (stage->ranks > 1)
    return stage->fail(stage, "it needs all of a step's atoms, so its workers "
                              "cannot be an MPI job");
  ds_values x;
  int status = stage->get(stage, "x", &x);
  if (status != DS_OK)
    return status;
  if (x.type != DS_F64 || x.components != 3 || x.count > INT32_MAX)
    return stage->fail(stage, "'x' must be three doubles for each of fewer "
                              "than 2^31 atoms");
  cells->x = (const double (*)[3])x.data;
  cells->atoms = x.count;
  for (size_t i = 0; i < 3 * x.count; ++i)
    if (!isfinite(((const double *)x.data)[i] / cells->cutoff))
      return stage->fail(stage, "an atom's position is not finite");
  return DS_OK;
}

static int readAxes(ds_stage *stage, Cells *cells) {
  ds_values periods;
  int status = stage->get_attr(stage, "period", &periods);
  if (status != DS_OK)
    return status;
  if (periods.count > 0 && (periods.type != DS_F64 || periods.count != 3))
    return stage->fail(stage, "the attribute 'period' must be three doubles");
  for (int d = 0; d < 3; ++d) {
    double period = periods.count > 0 ? ((const double *)periods.data)[d] : 0;
    double fit = fmin(floor(period / cells->cutoff), MaxCellsPerAxis);
    if (period == 0)
      cells->axes[d] = (struct Axis){0, cells->cutoff, MaxCellsPerAxis};
    else if (fit >= 3 && isfinite(period))
      cells->axes[d] = (struct Axis){period, period / fit, (int32_t)fit};
    else /* A triangle of bonds could go around the box. */
      return stage->fail(stage, "a periodic box must be at least three times "
                                "as long as 'cutoff'");
  }
  return DS_OK;
}

/* Along each axis: the cell before the point's, its own, and the one after. */
static void locate(const Cells *cells, const double x[3], int32_t near[3][3]) {
  for (int d = 0; d < 3; ++d) {
    int32_t count = cells->axes[d].cells;
    int32_t own = (int32_t)fmod(floor(x[d] / cells->axes[d].cellWidth), count);
    for (int i = 0; i < 3; ++i)
      near[d][i] = (own + i - 1 + count) % count;
  }
}

static uint64_t cellAt(uint64_t i, uint64_t j, uint64_t k) {
  return (k * MaxCellsPerAxis + j) * MaxCellsPerAxis + i;
}

static uint64_t cellOf(const Cells *cells, size_t atom) {
  int32_t near[3][3];
  locate(cells, cells->x[atom], near);
  return cellAt(near[0][1], near[1][1], near[2][1]);
}

/* Rows of cells are scattered, but each stays together, for the cache. */
static size_t bucketOf(const Cells *cells, uint64_t cell) {
  const uint64_t goldenRatio = 0x9e3779b97f4a7c15;
  uint64_t row = cell / MaxCellsPerAxis * goldenRatio;
  row = (row ^ row >> 32) * goldenRatio;
  return ((row >> 32) + cell % MaxCellsPerAxis) & (cells->buckets - 1);
}

int makeCells(ds_stage *stage, double cutoff, Cells *cells) {
  *cells = (Cells){.cutoff = cutoff, .buckets = 1};
  int status = readPositions(stage, cells);
  if (status == DS_OK)
    status = readAxes(stage, cells);
  if (status != DS_OK)
    return status;
  while (cells->buckets < cells->atoms)
    cells->buckets *= 2;
  cells->starts = calloc(cells->buckets + 1, sizeof(int32_t));
  cells->members = calloc(cells->atoms + 1, sizeof(struct Member));
  if (!cells->starts || !cells->members)
    return stage->fail(stage, "out of memory");

  /* A counting sort, which fills each bucket from its end. */
  for (size_t atom = 0; atom < cells->atoms; ++atom)
    ++cells->starts[bucketOf(cells, cellOf(cells, atom))];
  for (size_t b = 1; b <= cells->buckets; ++b)
    cells->starts[b] += cells->starts[b - 1];
  for (size_t atom = cells->atoms; atom-- > 0;) {
    struct Member member = {.cell = cellOf(cells, atom), .atom = (int32_t)atom};
    memcpy(member.x, cells->x[atom], sizeof(member.x));
    cells->members[--cells->starts[bucketOf(cells, member.cell)]] = member;
  }
  return DS_OK;
}

void freeCells(Cells *cells) {
  free(cells->starts);
  free(cells->members);
}

static Neighbor measure(const Cells *cells, const double from[3],
                        const struct Member *to) {
  Neighbor neighbor = {.atom = to->atom};
  for (int d = 0; d < 3; ++d) {
    double offset = to->x[d] - from[d], period = cells->axes[d].period;
    if (period > 0 && fabs(offset) > period / 2)
      offset = remainder(offset, period);
    neighbor.offset[d] = offset;
    neighbor.distanceSquared += offset * offset;
  }
  return neighbor;
}

static int refuseCrowd(ds_stage *stage) {
  char why[80];
  snprintf(why, sizeof(why), "an atom has more than %d others within 'cutoff'",
           MaxNeighbors);
  return stage->fail(stage, why);
}

int findNeighbors(ds_stage *stage, const Cells *cells, size_t atom,
                  Neighbor found[MaxNeighbors], size_t *count) {
  int32_t near[3][3];
  locate(cells, cells->x[atom], near);
  *count = 0;
  for (int n = 0; n < 27; ++n) {
    uint64_t cell = cellAt(near[0][n % 3], near[1][n / 3 % 3], near[2][n / 9]);
    const int32_t *start = &cells->starts[bucketOf(cells, cell)];
    for (int32_t i = start[0]; i < start[1]; ++i) {
      const struct Member *member = &cells->members[i];
      if (member->cell != cell || (size_t)member->atom == atom)
        continue;
      Neighbor neighbor = measure(cells, cells->x[atom], member);
      if (neighbor.distanceSquared >= cells->cutoff * cells->cutoff)
        continue;
      if (*count == MaxNeighbors)
        return refuseCrowd(stage);
      found[(*count)++] = neighbor;
    }
  }
  return DS_OK;
}
