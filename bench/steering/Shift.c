/* One rank whose data changes half-way through.
 *
 *   bench-steering STEPS FIRST_SHARE SECOND_SHARE STREAM...
 *
 * The shares are of records with x[0] < 1. Each step goes to every stream in
 * turn, once the last one's file is there, and prints a line of seconds: the
 * time blocked, the time to data, and when it began. Then it waits for the end
 * of its input. */
#include <ds/tap.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { records = 200000, mostStreams = 8 };

static void check(int status) {
  if (status != DS_OK) {
    fprintf(stderr, "%s\n", ds_last_error());
    exit(1);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void writeStep(ds_stream *stream, const char *name, long step,
                      const double *x) {
  char path[4096];
  snprintf(path, sizeof(path), "%s/%s/step-%08ld.h5", getenv("DS_OUTPUT"), name,
           step);
  double start = now();
  check(ds_begin(stream, step));
  check(ds_put(stream, "x", DS_F64, x, records, 3, 0));
  check(ds_end(stream));
  double blocked = now() - start;
  while (access(path, F_OK) != 0)
    usleep(100);
  printf("%s %ld %.6f %.6f %.6f\n", name, step, blocked, now() - start, start);
  /* A few are kept, to be checked. */
  if (step % 50 != 49)
    unlink(path);
}

int main(int argc, char **argv) {
  int streamCount = argc - 4;
  if (streamCount < 1 || streamCount > mostStreams)
    return 2;
  long steps = strtol(argv[1], NULL, 10);
  static double x[records][3];
  ds_tap *tap = NULL;
  ds_stream *streams[mostStreams];
  check(ds_init(0, 1, NULL, &tap));
  for (int s = 0; s < streamCount; ++s)
    check(ds_open(tap, argv[4 + s], &streams[s]));

  for (long step = 0; step < steps; ++step) {
    double share = strtod(argv[step < steps / 2 ? 2 : 3], NULL);
    for (long i = 0; i < records; ++i) {
      x[i][0] = (double)((i + step) * 7919 % 10007) / 10007 / share;
      x[i][1] = (double)i;
      x[i][2] = 0.5;
    }
    for (int turn = 0; turn < streamCount; ++turn) {
      int s = (int)((turn + step) % streamCount);
      writeStep(streams[s], argv[4 + s], step, x[0]);
    }
  }
  puts("done");
  fflush(stdout);
  while (getchar() != EOF) {
  }
  check(ds_finalize(tap));
  return 0;
}
