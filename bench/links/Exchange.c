// Alternates a compute phase with an all-to-all, and writes a step now and
// then. Prints the time of each output, and the mean time of the all-to-all.
//
//   bench-links hints|none regular|irregular STEP_BYTES
//
// The compute phase sleeps, so that a machine of few cores measures the link
// and not a struggle for them.

#include <ds/tap_mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
  ExchangeBytes = 2 << 20, // Between all ranks together.
  ComputeMs = 100,
  IterationsPerStep = 12,
  WarmUpSteps = 2,
  Steps = WarmUpSteps + 4
};

static void check(int status) {
  if (status != DS_OK) {
    fprintf(stderr, "bench-links: %s\n", ds_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

/// By the clock that dates the step files.
static void printOutputTime(int rank) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (rank == 0)
    printf("output %lld.%09ld\n", (long long)now.tv_sec, now.tv_nsec);
}

static void writeStep(ds_stream *stream, int step, int rank, int64_t *values,
                      size_t count) {
  for (size_t i = 0; i < count; ++i)
    values[i] = (int64_t)(rank * count + i) + step;
  check(ds_begin(stream, step));
  check(ds_put(stream, "n", DS_I64, values, count, 1, 0));
  check(ds_end(stream));
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  if (argc != 4)
    MPI_Abort(MPI_COMM_WORLD, 2);
  int hints = strcmp(argv[1], "hints") == 0,
      irregular = strcmp(argv[2], "irregular") == 0;
  int rank = 0, ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  size_t count = strtoull(argv[3], NULL, 10) / ranks / sizeof(int64_t);
  int64_t *values = malloc(count * sizeof(int64_t));
  if (ranks < 2)
    MPI_Abort(MPI_COMM_WORLD, 2);
  int messageBytes = ExchangeBytes / ranks / (ranks - 1);
  char *sent = calloc(ranks, messageBytes),
       *received = calloc(ranks, messageBytes);
  ds_tap *tap = NULL;
  ds_stream *stream = NULL;
  check(ds_init_mpi(MPI_COMM_WORLD, NULL, &tap));
  check(ds_open(tap, "atoms", &stream));

  double seconds = 0;
  for (int i = 0; i < Steps * IterationsPerStep; ++i) {
    int step = i / IterationsPerStep;
    if (hints) {
      check(ds_iteration(tap));
      check(ds_compute_begin(tap));
    }
    // From a fifth to nine fifths of the mean, and the same on all ranks.
    long phaseMs =
        irregular ? ComputeMs * (20 + i * i * 7919L % 161) / 100 : ComputeMs;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec += (end.tv_nsec + phaseMs * 1000000) / 1000000000;
    end.tv_nsec = (end.tv_nsec + phaseMs * 1000000) % 1000000000;
    if (i % IterationsPerStep == 0) {
      printOutputTime(rank);
      writeStep(stream, step, rank, values, count);
    }
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
    if (hints)
      check(ds_compute_end(tap));
    double began = MPI_Wtime();
    MPI_Alltoall(sent, messageBytes, MPI_CHAR, received, messageBytes, MPI_CHAR,
                 MPI_COMM_WORLD);
    seconds += step >= WarmUpSteps ? MPI_Wtime() - began : 0;
  }
  printOutputTime(rank); // When the next would be.
  check(ds_finalize(tap));
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0)
    printf("exchange %f\n",
           1e3 * seconds / ranks / (Steps - WarmUpSteps) / IterationsPerStep);
  free(values);
  free(sent);
  free(received);
  MPI_Finalize();
  return 0;
}
