/* Cell lists, which find an atom's neighbours in constant time. */
#ifndef EXAMPLES_CRACK_CELLS_H
#define EXAMPLES_CRACK_CELLS_H

#include <ds/plugin.h>

enum { MaxNeighbors = 512 };

typedef struct Neighbor {
  int32_t atom;
  double offset[3], distanceSquared; /* To its nearest image. */
} Neighbor;

typedef struct Cells {
  const double (*x)[3];
  size_t atoms;
  double cutoff;
  struct Axis {
    double period; /* 0 if it has none. */
    double cellWidth;
    int32_t cells;
  } axes[3];
  /* Cells are hashed into buckets, so that empty space costs nothing. Bucket b
   * is members[starts[b]] up to members[starts[b + 1]]. */
  size_t buckets;
  int32_t *starts;
  struct Member *members;
} Cells;

/* Reads the option "cutoff", which must be there. */
int readCutoff(ds_stage *stage, double *cutoff);

/* Sorts the step's field "x" into cells. Its attribute "period", if it has one,
 * gives the box's length along each periodic axis, and 0 along the others.
 * Call freeCells whatever this returns. */
int makeCells(ds_stage *stage, double cutoff, Cells *cells);
void freeCells(Cells *cells);

/* The atoms closer than the cutoff. It fails if there are too many. */
int findNeighbors(ds_stage *stage, const Cells *cells, size_t atom,
                  Neighbor found[MaxNeighbors], size_t *count);

#endif
