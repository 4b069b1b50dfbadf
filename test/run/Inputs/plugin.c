/* Adds the field `name`, which is `factor` times x[0]. Its other options make
 * it wait, fail or signal. With -DWITH_MPI it adds the sum of all ids too. */
#include <ds/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static const char *name = "scaled", *gate = "", *fault = "";
static double factor = 1, fault_step = -1, faults = 1, signal_step = -1;

int ds_plugin_start(ds_stage *s) {
  return s->text_option(s, "name", &name) || s->text_option(s, "gate", &gate) ||
         s->text_option(s, "fault", &fault) ||
         s->number_option(s, "factor", &factor, 1) ||
         s->number_option(s, "fault_step", &fault_step, 1) ||
         s->number_option(s, "faults", &faults, 1) ||
         s->number_option(s, "signal_step", &signal_step, 1);
}

/* Leaves a line in NAME.STEP.tries, and returns how many it has. */
static long note_try(const ds_stage *s) {
  char path[256];
  snprintf(path, sizeof path, "%s.%lld.tries", name, (long long)s->step);
  FILE *file = fopen(path, "a");
  if (!file)
    abort();
  long tries = ftell(file) / fprintf(file, "%10d\n", (int)getpid());
  fclose(file);
  return tries + 1;
}

static int misbehave(ds_stage *s) {
  ds_values values;
  if (strcmp(fault, "crash") == 0)
    raise(SIGKILL);
  if (strcmp(fault, "exit") == 0)
    exit(0);
  if (strcmp(fault, "hang") == 0)
    sleep(600);
  if (strcmp(fault, "get") == 0)
    return s->get(s, "xx", &values);
  if (strcmp(fault, "length") == 0)
    return s->put(s, name, DS_F64, &factor, 1, 1, 0) || s->keep(s, NULL);
  if (strcmp(fault, "signal") == 0)
    return s->signal(s, "unlisted");
  return s->fail(s, "the lattice is upside down");
}

static int put_total(ds_stage *s) {
#ifdef WITH_MPI
  ds_values id, share;
  if (s->get(s, "id", &share) || s->get_whole(s, "id", &id))
    return 1;
  int64_t total[2] = {0, 1};
  for (size_t i = 0; i < share.count; ++i)
    total[0] += ((const int64_t *)id.data)[share.first + i];
  MPI_Allreduce(MPI_IN_PLACE, total, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  return s->put_attr(s, "ids_and_ranks", DS_I64, total, 2);
#else
  (void)s;
  return DS_OK;
#endif
}

int ds_plugin_step(ds_stage *s) {
  if (s->rank == s->ranks - 1 && (double)note_try(s) <= faults &&
      (double)s->step == fault_step)
    return misbehave(s);
  while (*gate && access(gate, F_OK) != 0)
    usleep(2000);

  ds_values x;
  if (s->get(s, "x", &x))
    return 1;
  double *scaled = malloc((x.count + 1) * sizeof *scaled);
  for (size_t i = 0; i < x.count; ++i)
    scaled[i] = factor * ((const double *)x.data)[i * x.components];
  int failed = s->put(s, name, DS_F64, scaled, x.count, 1, 0) ||
               s->keep(s, NULL) || put_total(s) ||
               ((double)s->step == signal_step && s->signal(s, "found"));
  free(scaled);
  return failed;
}
