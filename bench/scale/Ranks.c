// Ranks in step, a process each, for scale.py.
//
//   bench-scale RANKS RECORDS LAPS STEPS_A_LAP
//
// After each lap, once all is stored, rank 0 prints its seconds and process id,
// and the ranks wait for a line of input.

#include <ds/tap.h>

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { StepsBetweenFlushes = 100 };

typedef struct {
  int ranks;
  long records, laps, stepsPerLap;
} Plan;

static void must(int code) {
  if (code == DS_OK)
    return;
  fprintf(stderr, "bench-scale: %s\n", ds_last_error());
  exit(1);
}

static double secondsNow(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/// Puts `records` of the ids from `firstId`, each with a velocity made from it.
static void writeStep(ds_stream *stream, int64_t step, int64_t firstId,
                      long records, int64_t *id, double (*v)[3]) {
  for (long i = 0; i < records; ++i) {
    id[i] = firstId + i;
    for (int d = 0; d < 3; ++d)
      v[i][d] = (double)(id[i] * (7919 + 104 * d) % 1009) / 1009;
  }
  must(ds_begin(stream, step));
  must(ds_put(stream, "id", DS_I64, id, records, 1, 0));
  must(ds_put(stream, "v", DS_F64, v, records, 3, 0));
  must(ds_end(stream));
}

static void runRank(int rank, Plan plan, pthread_barrier_t *everyone) {
  int64_t *id = calloc(plan.records, sizeof(*id));
  double (*v)[3] = calloc(plan.records, sizeof(*v));
  if (!id || !v) {
    perror("bench-scale");
    exit(1);
  }
  ds_tap *tap = NULL;
  ds_stream *stream = NULL;
  must(ds_init(rank, plan.ranks, NULL, &tap));
  must(ds_open(tap, "atoms", &stream));
  pthread_barrier_wait(everyone);
  for (int64_t step = 0; step < plan.laps * plan.stepsPerLap;) {
    double start = secondsNow();
    do {
      writeStep(stream, step, (step * plan.ranks + rank) * plan.records,
                plan.records, id, v);
      pthread_barrier_wait(everyone);
      // Otherwise the time would be that of filling a queue.
      if (++step % StepsBetweenFlushes == 0)
        must(ds_flush(stream));
    } while (step % plan.stepsPerLap != 0);
    must(ds_flush(stream));
    pthread_barrier_wait(everyone);
    if (rank == 0) {
      printf("lap %f %d\n", secondsNow() - start, getpid());
      fflush(stdout);
      getchar();
    }
    pthread_barrier_wait(everyone);
  }
  must(ds_finalize(tap));
  free(id);
  free(v);
}

int main(int argc, char **argv) {
  long numbers[4] = {0};
  for (int i = 0; i < 4; ++i) {
    numbers[i] = argc == 5 ? strtol(argv[i + 1], NULL, 10) : 0;
    if (numbers[i] < 1) {
      fputs("usage: bench-scale RANKS RECORDS LAPS STEPS_A_LAP\n", stderr);
      return 2;
    }
  }
  Plan plan = {(int)numbers[0], numbers[1], numbers[2], numbers[3]};
  pthread_barrier_t *everyone =
      mmap(NULL, sizeof(*everyone), PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(everyone, &shared, plan.ranks);

  for (int rank = 0; rank < plan.ranks; ++rank) {
    pid_t child = fork();
    if (child < 0) {
      perror("bench-scale: fork");
      return 1;
    }
    if (child == 0) {
      // If one rank fails, the rest would wait for it for ever.
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      runRank(rank, plan, everyone);
      return 0;
    }
  }
  int status = 0;
  while (status == 0 && wait(&status) > 0) {
  }
  return status != 0;
}
