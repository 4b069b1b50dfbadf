/* Each workload as the loop that a user would write in C. These give the
 * expected results, and the times to beat. */
#ifndef DS_BENCH_PLAIN_H
#define DS_BENCH_PLAIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  HistogramBins = 64,
  SketchBins = 1 << 18,
  MaxServices = 3,
  GhostCells = 2,
  ManyFields = 80
};

typedef struct {
  double x[3], v[3];
  int64_t id;
  int32_t type;
  float charge;
} Atom;

typedef struct {
  double count, sum, min, max, origin, deviations, squaredDeviations;
  int64_t histogram[HistogramBins + 2]; /* with `under` and `over` */
} Statistics;

typedef struct {
  const void *const *in;
  size_t count;
  double param; /* a box's edge, a cut, or a grid's side */
  void *const *out;
  int64_t *sketch;
  size_t kept[MaxServices];
  Statistics statistics;
} Work;

void plainBoxColumns(Work *work);
void plainBoxInterleaved(Work *work);
void plainCopy(Work *work);
void plainManyFields(Work *work);
void plainStatistics(Work *work);
void plainGrid(Work *work);
void plainTails(Work *work);
void plainThreeServices(Work *work);
void plainFloat32(Work *work);
void plainStructs(Work *work);
void plainMixedWidths(Work *work);
void plainBranches(Work *work);
void plainInnerLoop(Work *work);
void plainSqrtExp(Work *work);
void plainLookup(Work *work);
void plainBlockLoop(Work *work);

#ifdef __cplusplus
}
#endif

#endif
