/* Data Services: the tap, through which an application's rank writes steps.
 *
 * Every call returns DS_OK or a DS_ERR_* code, which ds_last_error() explains.
 * None throws, exits or installs a signal handler, and none is collective.
 * Any thread may make any call; those on one stream take turns. After
 * ds_finalize, and in a child after fork(), a tap and its streams refuse all.
 */
#ifndef DS_TAP_H
#define DS_TAP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  DS_OK = 0,
  DS_ERR_ARGUMENT = 1, /* a null pointer, a bad name, a size that cannot be */
  DS_ERR_STATE = 2,    /* a call out of order, or from a forked child */
  DS_ERR_CONFIG = 3,   /* ds.toml cannot be read, or has a mistake */
  DS_ERR_IO = 4,       /* data could not be stored */
  DS_ERR_SYSTEM = 5    /* no memory or threads are left */
};

typedef enum ds_type {
  DS_I8 = 0,
  DS_I16 = 1,
  DS_I32 = 2,
  DS_I64 = 3,
  DS_U8 = 4,
  DS_U16 = 5,
  DS_U32 = 6,
  DS_U64 = 7,
  DS_F16 = 8,
  DS_F32 = 9,
  DS_F64 = 10,
  DS_CHAR = 11
} ds_type;

#define DS_MAX_DIMS 8

/* One patch of a global array. Only the first `dims` of each member are read.
 */
typedef struct ds_box {
  int dims;
  /* The first index varies fastest; the file lists the dimensions reversed. */
  int fortran_order;
  int64_t global[DS_MAX_DIMS];
  /* The cells that this rank owns. Offsets count from 0. */
  int64_t offset[DS_MAX_DIMS], count[DS_MAX_DIMS];
  /* Cells that lie around them in memory, and are never stored or counted. */
  int64_t ghost_lo[DS_MAX_DIMS], ghost_hi[DS_MAX_DIMS];
} ds_box;

typedef struct ds_tap ds_tap;
typedef struct ds_stream ds_stream;

/* `config` is the path of a ds.toml; if NULL, $DS_CONFIG, else ./ds.toml, else
 * the defaults. With no stager to be found, the tap warns and writes a log. */
int ds_init(int rank, int ranks, const char *config, ds_tap **tap);

/* Opening a name twice gives the same stream. It lives until ds_finalize. */
int ds_open(ds_tap *tap, const char *name, ds_stream **stream);

/* Steps are 0 or more, and increase. Every rank begins and ends every step,
 * with or without data. */
int ds_begin(ds_stream *s, int64_t step);

/* Notes where a record field is; ds_end reads it. The fields of a group, which
 * is the part of a name before its first '/', have one `count`; so do those in
 * none. `stride` is the bytes from record to record, or 0 if packed. */
int ds_put(ds_stream *s, const char *name, ds_type type, const void *data,
           size_t count, size_t components, size_t stride);

/* Notes where a patch of a global array is; `data` is its first ghost cell. Put
 * a name again for each further patch. */
int ds_put_grid(ds_stream *s, const char *name, ds_type type, const void *data,
                const ds_box *box);

/* Notes where an array with a length of its own is. It is stored as it is,
 * after those of lower ranks. */
int ds_put_array(ds_stream *s, const char *name, ds_type type, const void *data,
                 size_t count);

/* A small value for the whole step, such as the time. It is copied at once. A
 * name such as "T/units" describes the field or group "T" instead, and holds
 * for later steps until it is put again. */
int ds_put_attr(ds_stream *s, const char *name, ds_type type, const void *value,
                size_t count);

/* Lends `bytes` of the tap's buffer, uninitialized and aligned to 64, until
 * this stream's next ds_end. Fill it and put it like any array: what is stored
 * unfiltered is then not copied. It may come before ds_begin. */
int ds_alloc(ds_stream *s, size_t bytes, void **data);

/* 1 if only a GPU can read there, and otherwise 0. */
int ds_is_on_device(const void *data);

/* As memcpy, but `from` may be in a GPU's memory. */
int ds_copy(ds_stream *s, void *to, const void *from, size_t bytes);

/* The arrays that are put may be in a GPU's memory. ds_end then waits for all
 * the work in their CUDA context, unless this has named a cudaStream_t: then it
 * waits only for that, and does its own work there. */
int ds_set_device_stream(ds_stream *s, void *device_stream);

/* Runs the kernel. On return the caller may reuse its arrays. */
int ds_end(ds_stream *s);

/* Forgets the open step, in place of ds_end. The step may then be begun again,
 * and loans last until the next ds_end. */
int ds_cancel(ds_stream *s);

/* Waits until this rank's blocks are in a step file or a log. */
int ds_flush(ds_stream *s);

/* Flushes, then frees the tap and its streams, whatever it returns. */
int ds_finalize(ds_tap *tap);

/* Hints for the `phase` scheduler: between the first two this rank does not use
 * the network, and the third comes once in each iteration of the main loop. */
int ds_compute_begin(ds_tap *tap);
int ds_compute_end(ds_tap *tap);
int ds_iteration(ds_tap *tap);

/* Tells the staging area of an event, and does not wait. */
int ds_signal(ds_tap *tap, const char *event);

/* Steering. Ranks that have ended the same steps of `s` get the same answer:
 * what held for the step before the last. The first gives how often an event
 * had happened, which is 0 with no stager. The second gives the `count` values
 * of a param of a service that reads `s`. */
int ds_get_event(ds_stream *s, const char *event, int64_t *count);
int ds_get_param(ds_stream *s, const char *service, const char *name,
                 double *values, size_t count);

/* The stream's last step: this rank's or, before it has written one, the last
 * that an earlier launch left whole in the output folder; -1 if there is none.
 * A restart can take that back, so `furthest`, unless null, gets the highest
 * that any launch reached. This reads the folder, so ask on one rank and tell
 * the others. */
int ds_get_last_step(ds_stream *s, int64_t *step, int64_t *furthest);

/* For a communication library to call around its work, as libds-phases does
 * around MPI's. They reach each tap of the process that gets no hints of its
 * own. */
void ds_communication_begin(void);
void ds_communication_end(void);

/* Why this thread's last failed call failed. Valid until its next one. */
const char *ds_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
