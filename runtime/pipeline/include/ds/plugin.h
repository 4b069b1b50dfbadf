/* Data Services: the interface of a plugin, a shared library that is one stage
 * of a pipeline. It defines ds_plugin_step, and links to nothing of ours.
 *
 * A worker process loads it, and calls it from one thread, a step at a time.
 * Steps are dealt out among workers, and one may be tried again, so what it
 * stores should depend on that step alone.
 */
#ifndef DS_PLUGIN_H
#define DS_PLUGIN_H

#include <ds/tap.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DS_PLUGIN_VERSION 1

/* Packed values, valid until the call that was given them returns. */
typedef struct ds_values {
  ds_type type;
  const void *data;
  size_t count, components;
  size_t first; /* where a share of the records starts among them all */
  /* Of a grid, whole and in C's order; `dims` is 0 for anything else. */
  int dims;
  int64_t shape[DS_MAX_DIMS];
} ds_values;

/* One call's view of its worker. Later versions only add to its end. Each
 * function returns DS_OK or a DS_ERR_* code; if the plugin then fails, the user
 * is told the cause. */
typedef struct ds_stage ds_stage;
struct ds_stage {
  int version;
  int64_t step; /* -1 in ds_plugin_start and ds_plugin_stop */
  /* With mpi = true, MPI has been started and this is its place in
   * MPI_COMM_WORLD; otherwise 0 and 1. */
  int rank, ranks;
  void *state; /* the plugin's own, kept from call to call */

  /* One of `options` in ds.toml. If there is none, these leave the value as it
   * is. An option that ds_plugin_start does not ask for is an error. */
  int (*number_option)(ds_stage *, const char *name, double *values,
                       size_t count);
  int (*text_option)(ds_stage *, const char *name, const char **text);

  /* Of a record field, this rank's share; of a grid or an array, all. */
  int (*get)(ds_stage *, const char *name, ds_values *values);
  /* All of any field, for a rank that needs its records' neighbours. */
  int (*get_whole)(ds_stage *, const char *name, ds_values *values);
  /* Gives a count of 0 if the step has no such attribute. */
  int (*get_attr)(ds_stage *, const char *name, ds_values *values);

  /* As in <ds/tap.h>, but these copy at once. The input's attributes are passed
   * on, unless they are put again. */
  int (*put)(ds_stage *, const char *name, ds_type type, const void *data,
             size_t count, size_t components, size_t stride);
  int (*put_grid)(ds_stage *, const char *name, ds_type type, const void *data,
                  const ds_box *box);
  int (*put_array)(ds_stage *, const char *name, ds_type type, const void *data,
                   size_t count);
  int (*put_attr)(ds_stage *, const char *name, ds_type type, const void *value,
                  size_t count);
  /* Passes a field of the input on; with NULL, each that is not put. */
  int (*keep)(ds_stage *, const char *name);

  /* The event happens once the step is stored. */
  int (*signal)(ds_stage *, const char *event);
  /* Says why the call fails, and returns the code to return. */
  int (*fail)(ds_stage *, const char *message);
};

#define DS_PLUGIN_EXPORT __attribute__((visibility("default")))

/* Optional. Called in each new worker, on every rank, and once before the job
 * starts, so that a bad option is found early. */
DS_PLUGIN_EXPORT int ds_plugin_start(ds_stage *stage);
DS_PLUGIN_EXPORT int ds_plugin_step(ds_stage *stage);
/* Optional. Called when a worker whose start succeeded ends in good order. */
DS_PLUGIN_EXPORT void ds_plugin_stop(ds_stage *stage);

#ifdef __cplusplus
}
#endif

#endif
