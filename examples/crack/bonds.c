/* Bonds: two atoms are bonded if they are closer than the option "cutoff".
 *
 * To its input it adds "bonds", how many each atom has, and the array "bonded",
 * which lists each atom's partners in turn, by their places in the step. */
#include "cells.h"

#include <stdlib.h>

static double cutoff;

typedef struct List {
  int32_t *atoms;
  size_t count, capacity;
} List;

int ds_plugin_start(ds_stage *stage) { return readCutoff(stage, &cutoff); }

static int append(ds_stage *stage, List *list, const Neighbor *neighbors,
                  size_t count) {
  if (list->count + count > list->capacity) {
    list->capacity = 2 * (list->count + count);
    int32_t *larger = realloc(list->atoms, list->capacity * sizeof(int32_t));
    if (!larger)
      return stage->fail(stage, "out of memory");
    list->atoms = larger;
  }
  for (size_t i = 0; i < count; ++i)
    list->atoms[list->count++] = neighbors[i].atom;
  return DS_OK;
}

static int putBonds(ds_stage *stage, const Cells *cells) {
  int32_t *bonds = calloc(cells->atoms + 1, sizeof(int32_t));
  if (!bonds)
    return stage->fail(stage, "out of memory");
  List bonded = {0};
  int status = DS_OK;
  for (size_t atom = 0; atom < cells->atoms && status == DS_OK; ++atom) {
    Neighbor neighbors[MaxNeighbors];
    size_t count = 0;
    status = findNeighbors(stage, cells, atom, neighbors, &count);
    if (status == DS_OK)
      status = append(stage, &bonded, neighbors, count);
    bonds[atom] = (int32_t)count;
  }
  if (status == DS_OK)
    status = stage->put(stage, "bonds", DS_I32, bonds, cells->atoms, 1, 0);
  if (status == DS_OK)
    status =
        stage->put_array(stage, "bonded", DS_I32, bonded.atoms, bonded.count);
  free(bonds);
  free(bonded.atoms);
  return status;
}

int ds_plugin_step(ds_stage *stage) {
  Cells cells;
  int status = makeCells(stage, cutoff, &cells);
  if (status == DS_OK)
    status = putBonds(stage, &cells);
  freeCells(&cells);
  return status == DS_OK ? stage->keep(stage, NULL) : status;
}
