/* One rank that puts a step at a steady pace.
 *
 *   bench-containers STEPS RECORDS PERIOD_SECONDS
 *
 * For each step it prints the Unix time at which its output began, and the
 * seconds that it took. */
#include <ds/tap.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void check(int status) {
  if (status != DS_OK) {
    fprintf(stderr, "%s\n", ds_last_error());
    exit(1);
  }
}

/* The clock of the stages' ledger. */
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc != 4)
    return 2;
  int64_t steps = strtol(argv[1], NULL, 10);
  int64_t records = strtol(argv[2], NULL, 10);
  double periodSeconds = strtod(argv[3], NULL);
  int64_t *values = calloc(records, sizeof(*values));
  if (!values)
    return 1;
  ds_tap *tap = NULL;
  ds_stream *stream = NULL;
  check(ds_init(0, 1, NULL, &tap));
  check(ds_open(tap, "atoms", &stream));

  for (int64_t step = 0; step < steps; ++step) {
    usleep((useconds_t)(1e6 * periodSeconds));
    for (int64_t i = 0; i < records; ++i)
      values[i] = step * records + i;
    double start = now();
    check(ds_begin(stream, step));
    check(ds_put(stream, "value", DS_I64, values, records, 1, 0));
    check(ds_end(stream));
    printf("output %.6f %.6f\n", start, now() - start);
  }
  check(ds_finalize(tap));
  free(values);
  return 0;
}
