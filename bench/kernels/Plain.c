#include "bench/kernels/Plain.h"

#include <math.h>
#include <string.h>

/* The arrays are copied to locals, where no store can be taken to change them.
 */
#define ARRAYS(type, n)                                                        \
  typedef type Element;                                                        \
  const Element *in[n];                                                        \
  Element *out[n];                                                             \
  memcpy(in, work->in, sizeof in);                                             \
  memcpy(out, work->out, sizeof out)

static int isInBox(double x, double y, double z, double edge) {
  return 0 <= x && x < edge && 0 <= y && y < edge && 0 <= z && z < edge;
}

void plainBoxColumns(Work *work) {
  ARRAYS(double, 7);
  double edge = work->param;
  size_t kept = 0;
  for (size_t i = 0, n = work->count; i < n; i++)
    if (0 <= in[0][i] && in[0][i] < edge && 0 <= in[1][i] && in[1][i] < edge &&
        0 <= in[2][i] && in[2][i] < edge) {
      for (int c = 0; c < 7; c++)
        out[c][kept] = in[c][i];
      kept++;
    }
  work->kept[0] = kept;
}

void plainBoxInterleaved(Work *work) {
  const double (*x)[3] = work->in[0];
  double (*out)[3] = work->out[0], edge = work->param;
  size_t kept = 0;
  for (size_t i = 0, n = work->count; i < n; i++)
    if (isInBox(x[i][0], x[i][1], x[i][2], edge))
      memcpy(out[kept++], x[i], sizeof x[i]);
  work->kept[0] = kept;
}

static void copyColumns(Work *work, int columns) {
  for (int c = 0; c < columns; c++)
    memcpy(work->out[c], work->in[c], work->count * sizeof(double));
  work->kept[0] = work->count;
}

void plainCopy(Work *work) { copyColumns(work, 7); }
void plainManyFields(Work *work) { copyColumns(work, ManyFields); }

static void addToMoments(Statistics *s, double x) {
  if (s->count++ == 0)
    s->origin = s->min = s->max = x;
  s->sum += x;
  s->min = x < s->min ? x : s->min;
  s->max = x > s->max ? x : s->max;
  s->deviations += x - s->origin;
  s->squaredDeviations += (x - s->origin) * (x - s->origin);
}

static void addToHistogram(Statistics *s, double x, double hi) {
  if (x < 0 || x >= hi) {
    s->histogram[x < 0 ? 0 : HistogramBins + 1]++;
    return;
  }
  int bin = (int)(x * (HistogramBins / hi));
  s->histogram[bin < HistogramBins ? bin + 1 : HistogramBins]++;
}

void plainStatistics(Work *work) {
  ARRAYS(double, 7);
  Statistics statistics = {0};
  for (size_t i = 0, n = work->count; i < n; i++) {
    addToMoments(&statistics, in[3][i]);
    addToHistogram(&statistics, in[3][i], 1);
    for (int c = 0; c < 7; c++)
      out[c][i] = in[c][i];
  }
  work->statistics = statistics;
  work->kept[0] = work->count;
}

void plainGrid(Work *work) {
  size_t side = (size_t)work->param, padded = side + 2 * GhostCells;
  const double *in = work->in[0];
  double *out = work->out[0];
  for (size_t i = GhostCells; i < side + GhostCells; i++)
    for (size_t j = GhostCells; j < side + GhostCells; j++, out += side)
      memcpy(out, in + (i * padded + j) * padded + GhostCells,
             side * sizeof(double));
  work->kept[0] = work->count;
}

void plainTails(Work *work) {
  const double (*v)[3] = work->in[0];
  double (*out)[3] = work->out[0], *speeds = work->out[1], cut = work->param;
  int64_t *sketch = work->sketch;
  Statistics statistics = {0};
  size_t kept = 0;
  for (size_t i = 0, n = work->count; i < n; i++) {
    double speed =
        sqrt(v[i][0] * v[i][0] + v[i][1] * v[i][1] + v[i][2] * v[i][2]);
    uint64_t bits;
    memcpy(&bits, &speed, sizeof bits);
    sketch[bits >> 46]++;
    addToMoments(&statistics, speed);
    if (speed >= cut) {
      memcpy(out[kept], v[i], sizeof v[i]);
      speeds[kept++] = speed;
    } else {
      addToHistogram(&statistics, speed, cut);
    }
  }
  work->statistics = statistics;
  work->kept[0] = kept;
}

void plainThreeServices(Work *work) {
  const double *in[7];
  double *out[3][7], edge = work->param;
  memcpy(in, work->in, sizeof in);
  memcpy(out, work->out, sizeof out);
  size_t kept[3] = {0};
  for (size_t i = 0, n = work->count; i < n; i++) {
    double x = in[0][i], y = in[1][i], z = in[2][i];
    int keeps[3] = {isInBox(x, y, z, edge), x * x + y * y + z * z < 0.25,
                    isInBox(in[3][i], in[4][i], in[5][i], edge)};
    for (int s = 0; s < 3; s++)
      if (keeps[s]) {
        for (int c = 0; c < 7; c++)
          out[s][c][kept[s]] = in[c][i];
        kept[s]++;
      }
  }
  memcpy(work->kept, kept, sizeof kept);
}

void plainFloat32(Work *work) {
  ARRAYS(float, 4);
  size_t kept = 0;
  for (size_t i = 0, n = work->count; i < n; i++) {
    float dx = in[0][i] - 0.5F, dy = in[1][i] - 0.5F, dz = in[2][i] - 0.5F;
    float squared = dx * dx + dy * dy + dz * dz;
    if (squared >= 0.35F * 0.35F && squared < 0.45F * 0.45F) {
      for (int c = 0; c < 4; c++)
        out[c][kept] = in[c][i];
      kept++;
    }
  }
  work->kept[0] = kept;
}

void plainStructs(Work *work) {
  const Atom *atoms = work->in[0];
  double (*x)[3] = work->out[0], (*v)[3] = work->out[1];
  int64_t *id = work->out[2];
  int32_t *type = work->out[3];
  float *charge = work->out[4];
  size_t kept = 0;
  for (const Atom *a = atoms, *end = a + work->count; a < end; a++)
    if (a->type == 1 &&
        a->v[0] * a->v[0] + a->v[1] * a->v[1] + a->v[2] * a->v[2] > 1) {
      memcpy(x[kept], a->x, sizeof a->x);
      memcpy(v[kept], a->v, sizeof a->v);
      id[kept] = a->id;
      type[kept] = a->type;
      charge[kept++] = a->charge;
    }
  work->kept[0] = kept;
}

void plainMixedWidths(Work *work) {
  const uint8_t *flags = work->in[0];
  const int16_t *counts = work->in[1];
  const float *gain = work->in[2];
  const double *time = work->in[3];
  uint8_t *keptFlags = work->out[0];
  int16_t *keptCounts = work->out[1];
  float *keptGain = work->out[2], *keptEnergy = work->out[4];
  double *keptTime = work->out[3];
  size_t kept = 0;
  for (size_t i = 0, n = work->count; i < n; i++) {
    float energy = counts[i] * gain[i];
    if ((flags[i] & 3) != 0 && energy > 2000 && time[i] < 0.8) {
      keptFlags[kept] = flags[i];
      keptCounts[kept] = counts[i];
      keptGain[kept] = gain[i];
      keptTime[kept] = time[i];
      keptEnergy[kept++] = energy;
    }
  }
  work->kept[0] = kept;
}

void plainBranches(Work *work) {
  ARRAYS(double, 3);
  int32_t *regimes = work->out[3];
  size_t kept = 0;
  for (size_t i = 0, n = work->count; i < n; i++) {
    double density = in[0][i], heat = in[1][i], shear = in[2][i];
    int32_t regime = 0;
    if (density > 0.5) {
      if (heat > 0.7)
        regime = shear > 0.5 ? 1 : 2;
      else if (shear > 0.9)
        regime = 3;
    } else if (heat < 0.2) {
      if (shear < density)
        regime = 4;
    }
    if (regime != 0) {
      for (int c = 0; c < 3; c++)
        out[c][kept] = in[c][i];
      regimes[kept++] = regime;
    }
  }
  work->kept[0] = kept;
}

void plainInnerLoop(Work *work) {
  const double (*x)[3] = work->in[0];
  double (*out)[3] = work->out[0];
  int32_t *probes = work->out[1];
  size_t kept = 0;
  for (size_t i = 0, n = work->count; i < n; i++) {
    double nearest = 0.1 * 0.1;
    int32_t probe = -1;
    for (int p = 0; p < 12; p++) {
      double squared = 0;
      for (int d = 0; d < 3; d++) {
        double apart = x[i][d] - (p + 0.5) / 12;
        squared += apart * apart;
      }
      if (squared < nearest) {
        nearest = squared;
        probe = p;
      }
    }
    if (probe >= 0) {
      memcpy(out[kept], x[i], sizeof x[i]);
      probes[kept++] = probe;
    }
  }
  work->kept[0] = kept;
}

void plainSqrtExp(Work *work) {
  ARRAYS(double, 4);
  double *potentials = work->out[4];
  size_t kept = 0;
  for (size_t i = 0, n = work->count; i < n; i++) {
    double x = in[0][i], y = in[1][i], z = in[2][i];
    double r = sqrt(x * x + y * y + z * z);
    double potential = in[3][i] * exp(-2 * r) / r;
    if (potential > 0.2) {
      for (int c = 0; c < 4; c++)
        out[c][kept] = in[c][i];
      potentials[kept++] = potential;
    }
  }
  work->kept[0] = kept;
}

void plainLookup(Work *work) {
  static const double threshold[16] = {0.95, 0.60, 0.85, 0.99, 0.70, 0.90,
                                       0.80, 0.75, 0.65, 0.97, 0.88, 0.55,
                                       0.92, 0.78, 0.83, 0.98};
  const int32_t *type = work->in[0];
  const double *energy = work->in[1];
  int32_t *keptType = work->out[0];
  double *keptEnergy = work->out[1];
  size_t kept = 0;
  for (size_t i = 0, n = work->count; i < n; i++)
    if (energy[i] > threshold[type[i]]) {
      keptType[kept] = type[i];
      keptEnergy[kept++] = energy[i];
    }
  work->kept[0] = kept;
}

void plainBlockLoop(Work *work) {
  const double (*x)[3] = work->in[0], (*v)[3] = work->in[1];
  double (*keptX)[3] = work->out[0], (*keptV)[3] = work->out[1];
  size_t kept = 0;
  for (size_t i = 0, n = work->count; i < n; i++) {
    double outward = 0;
    for (int d = 0; d < 3; d++)
      outward += x[i][d] * (v[i][d] - 0.3);
    if (outward < 0) {
      memcpy(keptX[kept], x[i], sizeof x[i]);
      memcpy(keptV[kept++], v[i], sizeof v[i]);
    }
  }
  work->kept[0] = kept;
}
