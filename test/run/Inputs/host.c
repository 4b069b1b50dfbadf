/* Applications that treat their tap badly. The argument names one. */
#define _GNU_SOURCE
#include <ds/tap.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                       \
  do                                                                           \
    if (!(condition)) {                                                        \
      fprintf(stderr, "line %d: %s; %s\n", __LINE__, #condition,               \
              ds_last_error());                                                \
      _exit(3);                                                                \
    }                                                                          \
  while (0)
#define OK(call) CHECK((call) == DS_OK)
#define REFUSED(call, code, words)                                             \
  CHECK((call) == (code) && strstr(ds_last_error(), words))

enum { Count = 20000, Threads = 4 };

static ds_tap *tap;
static ds_stream *stream;

/* Step s holds s, s + 1, ... */
static int tryStep(ds_stream *to, int64_t step) {
  static _Thread_local int64_t values[Count];
  for (int i = 0; i < Count; ++i)
    values[i] = step + i;
  int code = ds_begin(to, step);
  if (code == DS_OK)
    code = ds_put(to, "a", DS_I64, values, Count, 1, 0);
  return code == DS_OK ? ds_end(to) : code;
}

static void refuseAll(ds_tap *t, ds_stream *s, int code, const char *words) {
  ds_stream *opened;
  ds_box box = {.dims = 1, .global = {1}, .count = {1}};
  double value = 0;
  int64_t times;
  void *lent;
  REFUSED(ds_open(t, "atoms", &opened), code, words);
  REFUSED(ds_begin(s, 1000), code, words);
  REFUSED(ds_put(s, "b", DS_F64, &value, 1, 1, 0), code, words);
  REFUSED(ds_put_grid(s, "b", DS_F64, &value, &box), code, words);
  REFUSED(ds_put_array(s, "b", DS_F64, &value, 1), code, words);
  REFUSED(ds_put_attr(s, "b", DS_F64, &value, 1), code, words);
  REFUSED(ds_alloc(s, 8, &lent), code, words);
  REFUSED(ds_end(s), code, words);
  REFUSED(ds_flush(s), code, words);
  REFUSED(ds_compute_begin(t), code, words);
  REFUSED(ds_compute_end(t), code, words);
  REFUSED(ds_iteration(t), code, words);
  REFUSED(ds_signal(t, "e"), code, words);
  REFUSED(ds_get_event(s, "e", &times), code, words);
  REFUSED(ds_get_param(s, "box", "lo", &value, 1), code, words);
  REFUSED(ds_finalize(t), code, words);
  ds_communication_end();
  ds_communication_begin();
}

static void nulls(void) {
  const int code = DS_ERR_ARGUMENT;
  ds_box box = {.dims = 1, .global = {1}, .count = {1}};
  double value = 0;
  int64_t times;
  refuseAll(NULL, NULL, code, "is null");
  REFUSED(ds_open(tap, "atoms", NULL), code, "'stream' is null");
  REFUSED(ds_alloc(stream, 8, NULL), code, "'data' is null");
  REFUSED(ds_signal(tap, NULL), code, "'event' is null");
  REFUSED(ds_get_event(stream, NULL, &times), code, "'event' is null");
  REFUSED(ds_get_event(stream, "e", NULL), code, "'count' is null");
  REFUSED(ds_get_param(stream, NULL, "lo", &value, 1), code, "'service' is");
  REFUSED(ds_get_param(stream, "box", NULL, &value, 1), code, "'name' is");
  REFUSED(ds_get_param(stream, "box", "lo", NULL, 1), code, "'values' is");
  OK(tryStep(stream, 0));
  for (int isOpen = 0; isOpen < 2; ++isOpen) {
    int due = isOpen ? code : DS_ERR_STATE;
    const char *words = isOpen ? "null" : "ds_begin first";
    REFUSED(ds_put(stream, "b", DS_F64, NULL, 1, 1, 0), due, words);
    REFUSED(ds_put_grid(stream, "b", DS_F64, NULL, &box), due, words);
    REFUSED(ds_put_grid(stream, "b", DS_F64, &value, NULL), due, words);
    REFUSED(ds_put_array(stream, "b", DS_F64, NULL, 1), due, words);
    REFUSED(ds_put_attr(stream, "b", DS_F64, NULL, 1), due, words);
    REFUSED(ds_put(stream, NULL, DS_F64, &value, 1, 1, 0), code, "'name'");
    REFUSED(ds_put_grid(stream, NULL, DS_F64, &value, &box), code, "'name'");
    REFUSED(ds_put_array(stream, NULL, DS_F64, &value, 1), code, "'name'");
    REFUSED(ds_put_attr(stream, NULL, DS_F64, &value, 1), code, "'name'");
    OK(isOpen ? ds_end(stream) : ds_begin(stream, 1));
  }
  OK(ds_finalize(tap));
}

static void afterFinalize(void) {
  void *lent;
  ds_tap *next;
  ds_stream *reopened;
  OK(tryStep(stream, 0));
  OK(ds_alloc(stream, 8, &lent));
  OK(ds_finalize(tap));
  /* It might have been given the old one's memory. */
  OK(ds_init(0, 1, NULL, &next));
  OK(ds_open(next, "atoms", &reopened));
  refuseAll(tap, stream, DS_ERR_STATE, "has been finalized");
  OK(tryStep(reopened, 1));
  OK(ds_finalize(next));
}

static void inThreads(void *(*body)(void *), void (*meanwhile)(void)) {
  pthread_t threads[Threads];
  for (long i = 0; i < Threads; ++i)
    CHECK(pthread_create(&threads[i], NULL, body, (void *)i) == 0);
  if (meanwhile)
    meanwhile();
  for (int i = 0; i < Threads; ++i)
    pthread_join(threads[i], NULL);
}

enum { SharedSteps = 5, FieldsEach = 200 };
static pthread_barrier_t barrier;
static atomic_int begun, ended;

/* All threads begin, put into and end each step. */
static void *shareStream(void *thread) {
  int64_t values[FieldsEach];
  for (int step = 0; step < SharedSteps; ++step) {
    begun += ds_begin(stream, step) == DS_OK;
    for (int i = 0; i < FieldsEach; ++i) {
      char name[32];
      values[i] = (long)thread * FieldsEach + i;
      snprintf(name, sizeof name, "f%d", (int)values[i]);
      OK(ds_put(stream, name, DS_I64, &values[i], 1, 1, 0));
    }
    pthread_barrier_wait(&barrier);
    ended += ds_end(stream) == DS_OK;
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

static void oneStream(void) {
  pthread_barrier_init(&barrier, NULL, Threads);
  inThreads(shareStream, NULL);
  CHECK(begun == SharedSteps && ended == SharedSteps);
  OK(ds_finalize(tap));
}

static void *writeUntilRefused(void *thread) {
  char name[32];
  ds_stream *own;
  int64_t step = 0;
  snprintf(name, sizeof name, "s%ld", (long)thread);
  OK(ds_open(tap, name, &own));
  OK(tryStep(own, step++));
  pthread_barrier_wait(&barrier);
  while (step < 20 && tryStep(own, step) == DS_OK)
    ++step;
  while (ds_iteration(tap) == DS_OK) {
  }
  REFUSED(ds_flush(own), DS_ERR_STATE, "has been finalized");
  printf("%s accepted %d\n", name, (int)step);
  return NULL;
}

static void finalizeMidway(void) {
  pthread_barrier_wait(&barrier);
  int code = ds_finalize(tap);
  CHECK(code == DS_OK || strstr(ds_last_error(), "was never ended"));
}

static void finalizeRace(void) {
  pthread_barrier_init(&barrier, NULL, Threads + 1);
  inThreads(writeUntilRefused, finalizeMidway);
}

static void awaitChild(pid_t child) {
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static int mapsBuffer(void) {
  char line[1024];
  int found = 0;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps))
    found |= strstr(line, "ds-buffer") != NULL;
  fclose(maps);
  return found;
}

static void forks(void) {
  char said[8] = "";
  OK(tryStep(stream, 0));
  pid_t child = fork();
  if (child == 0) {
    refuseAll(tap, stream, DS_ERR_STATE, "forked from");
    CHECK(!mapsBuffer());
    OK(ds_init(0, 1, NULL, &tap));
    OK(ds_open(tap, "child", &stream));
    OK(tryStep(stream, 0));
    OK(ds_finalize(tap));
    exit(0);
  }
  OK(tryStep(stream, 1));
  awaitChild(child);
  if ((child = fork()) == 0)
    execlp("true", "true", NULL);
  OK(tryStep(stream, 2));
  awaitChild(child);
  CHECK(system("exit 7") == 7 << 8);
  FILE *pipe = popen("echo hi", "r");
  OK(tryStep(stream, 3));
  CHECK(fgets(said, sizeof said, pipe) && !strcmp(said, "hi\n"));
  CHECK(pclose(pipe) == 0);
  OK(ds_finalize(tap));
}

/* The child lives until its standard input closes. */
static void orphan(void) {
  char none;
  OK(tryStep(stream, 0));
  OK(ds_flush(stream));
  pid_t child = fork();
  if (child == 0)
    _exit(read(STDIN_FILENO, &none, 1) != 0);
  printf("child %d\n", child);
  fflush(stdout);
  raise(SIGKILL);
}

static int64_t *guarded;

static void finalizeInHandler(int number) {
  (void)number;
  REFUSED(ds_finalize(tap), DS_ERR_STATE, "interrupted another call");
  mprotect(guarded, sizeof *guarded * Count, PROT_READ);
}

/* ds_end meets memory that it may not read yet. */
static void interrupted(void) {
  guarded = mmap(NULL, sizeof *guarded * Count, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < Count; ++i)
    guarded[i] = i;
  mprotect(guarded, sizeof *guarded * Count, PROT_NONE);
  signal(SIGSEGV, finalizeInHandler);
  OK(ds_begin(stream, 0));
  OK(ds_put(stream, "a", DS_I64, guarded, Count, 1, 0));
  OK(ds_end(stream));
  OK(ds_finalize(tap));
}

static void exits(void) {
  for (int step = 0; step < 8; ++step)
    OK(tryStep(stream, step));
  exit(0);
}

static void writeLastStep(void) {
  OK(tryStep(stream, 8));
  OK(ds_finalize(tap));
}

int main(int argc, char **argv) {
  const struct {
    const char *name;
    void (*run)(void);
  } all[] = {{"nulls", nulls},
             {"after-finalize", afterFinalize},
             {"one-stream", oneStream},
             {"finalize-race", finalizeRace},
             {"forks", forks},
             {"orphan", orphan},
             {"interrupted", interrupted},
             {"exits", exits},
             {"finalizes-at-exit", exits}};
  CHECK(argc == 2);
  if (!strcmp(argv[1], "finalizes-at-exit"))
    atexit(writeLastStep);
  OK(ds_init(0, 1, NULL, &tap));
  OK(ds_open(tap, "atoms", &stream));
  for (size_t i = 0; i < sizeof all / sizeof *all; ++i)
    if (!strcmp(argv[1], all[i].name)) {
      all[i].run();
      return 0;
    }
  return 2;
}
