/* Puts a field of each kind. It is built with the headers of release 0.1.0. */
#include <ds/tap.h>

int main(void) {
  int64_t id[3] = {0, 1, 2};
  double x[9] = {0, 1, 2, 3, 4, 5, 6, 7, 8}, time = 1.75;
  uint16_t seed[2] = {0, 1};
  float cells[4][1 + 6 + 2] = {{0}};
  for (int i = 0; i < 24; ++i)
    cells[i / 6][1 + i % 6] = (float)i;
  ds_box box = {.dims = 2,
                .global = {4, 6},
                .count = {4, 6},
                .ghost_lo = {0, 1},
                .ghost_hi = {0, 2}};
  ds_tap *tap;
  ds_stream *s;
  return ds_init(0, 1, NULL, &tap) || ds_open(tap, "atoms", &s) ||
         ds_begin(s, 7) || ds_put(s, "id", DS_I64, id, 3, 1, 0) ||
         ds_put(s, "x", DS_F64, x, 3, 3, 0) ||
         ds_put_grid(s, "T", DS_F32, cells, &box) ||
         ds_put_array(s, "seed", DS_U16, seed, 2) ||
         ds_put_attr(s, "time", DS_F64, &time, 1) || ds_end(s) ||
         ds_finalize(tap);
}
