/* Data Services: reads the steps that a service stored, for restarts and
 * analysis, on any number of ranks.
 *
 * Every call returns DS_OK or another code, which ds_read_last_error()
 * explains. None throws or exits, and only ds_read_newest_agreed is collective.
 * Any thread may call, while no other is in HDF5 on the program's behalf. */
#ifndef DS_READ_H
#define DS_READ_H

#include <ds/tap.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Beside the codes of <ds/tap.h>. */
enum {
  DS_ERR_NOT_FOUND = 32,  /* no such step, field or attribute */
  DS_ERR_INCOMPLETE = 33, /* the step lacks some rank's block */
  DS_ERR_TIMEOUT = 34,    /* no step came in time; one still may */
  DS_ERR_ENDED = 35       /* the run is over, and has no further step */
};

/* For ds_read_open. */
enum {
  DS_READ_INCOMPLETE = 1, /* take incomplete steps too */
  /* ds_read_next ignores the steps and the end of a job that is over by now */
  DS_READ_NEXT_RUN = 2
};

typedef struct ds_reader ds_reader;
typedef struct ds_step ds_step;

typedef enum ds_kind { DS_RECORDS = 0, DS_ARRAY = 1, DS_GRID = 2 } ds_kind;

/* What a service's slice took along one dimension of the original grid. */
typedef struct ds_cut {
  int64_t start, stride, count;
  int dropped; /* one plane, and the stored grid lacks this dimension */
} ds_cut;

typedef struct ds_field {
  const char *name;
  ds_kind kind;
  ds_type type;
  size_t components;
  int dims;                   /* 1 for records and arrays */
  int64_t shape[DS_MAX_DIMS]; /* in the file's order, without the components */
  size_t patches;             /* for ds_locate_patch */
  int cut_dims;               /* 0 unless the grid was sliced */
  ds_cut cut[DS_MAX_DIMS];
} ds_field;

/* What a stored grid lacks. */
typedef struct ds_grid_info {
  size_t missing; /* cells that no rank has; ds_locate_patch gives the rest */
  /* What they read as in a grid of integers: one value of the stored type,
   * which no other cell has. NULL if none is missing or no value marks them. */
  const void *fill;
  int had_ghosts; /* it was put with ghost cells, which no get call reads */
} ds_grid_info;

typedef struct ds_attr {
  const char *name;
  ds_type type;
  size_t count;
} ds_attr;

/* A small array, packed in C order. Of text, the last dimension is a string's
 * width, padded with zeros. */
typedef struct ds_values {
  const char *name;
  ds_type type;
  int dims; /* 0 for a single number */
  const int64_t *shape;
  const void *data;
} ds_values;

typedef struct ds_step_info {
  int64_t number;
  const char *path; /* a step in memory has no file there */
  int complete;
  int ranks;      /* that wrote it, missing ones included */
  size_t records; /* of all groups; a field's shape has its own group's */
  size_t field_count, attr_count;
  const ds_field *fields; /* by name */
  const ds_attr *attrs;   /* by name */
} ds_step_info;

/* Reads one service of an output folder, neither of which need exist yet. If
 * `output` is NULL, it is the folder that ds_init would write to. `flags` is 0,
 * or a sum of those above. */
int ds_read_open(const char *output, const char *service, int flags,
                 ds_reader **reader);

/* Steps that are open stay so. NULL is allowed. */
int ds_read_close(ds_reader *reader);

/* The same, for a follower that has failed: the steps in memory that it has not
 * read wait for the next one. */
int ds_read_abandon(ds_reader *reader);

/* The numbers of the steps that are there now, in order. They are valid until
 * the reader is listed again or closed. */
int ds_read_list(ds_reader *reader, const int64_t **numbers, size_t *count);

/* The table of `ds series`. The first dimension of each column is the steps,
 * and the first two columns are `step` and `time`. They are valid until the
 * next such call, or until the reader is closed. */
int ds_read_series(ds_reader *reader, const ds_values **columns, size_t *count);

/* Opens a step. It holds its file, so keep_last cannot take it away. */
int ds_read_step(ds_reader *reader, int64_t number, ds_step **step);

/* Opens the highest step. DS_ERR_NOT_FOUND means that there is none; a damaged
 * file is DS_ERR_IO, and is never passed over. */
int ds_read_newest(ds_reader *reader, ds_step **step);

/* Replaces each of `values` by the least that any rank has. Returns 0 if it
 * could. */
typedef int ds_minimum_fn(int64_t *values, int count, void *context);

/* Collective: every rank opens the step that is newest for rank 0, or every
 * rank fails with one code. <ds/read_mpi.h> has it for a communicator. */
int ds_read_newest_agreed(ds_reader *reader, int rank, ds_minimum_fn *minimum,
                          void *context, ds_step **step);

/* Opens the lowest step above `after` (-1 for the first), waiting for it while
 * a job writes the folder or has yet to. A negative timeout is no limit. If
 * `after` is the step that it gave last, it also gives a lower one that has
 * come late. */
int ds_read_next(ds_reader *reader, int64_t after, double timeout_seconds,
                 ds_step **step);

/* The steps that ds_read_next has had to pass over, each with a warning or an
 * error. They are valid until the next such call, or until the reader is
 * closed. */
int ds_read_missed(ds_reader *reader, const int64_t **numbers, size_t *count);

/* Closes a step. NULL is allowed. */
int ds_read_release(ds_step *step);

/* What these two point at lives until the step is released. */
int ds_describe(ds_step *step, const ds_step_info **info);
int ds_describe_field(ds_step *step, const char *name, const ds_field **field);
/* And so does `info->fill`. */
int ds_describe_grid(ds_step *step, const char *name, ds_grid_info *info);

/* The statistics of the step's features, each named OPERATOR.FEATURE.STATISTIC.
 * They live until the step is released. */
int ds_get_features(ds_step *step, const ds_values **statistics, size_t *count);

/* In the get calls, `type` is the stored type or one that holds all its values,
 * and `components` is the field's. What they read is checked against the file's
 * checksums, and damage is DS_ERR_IO. */

/* Copies `count` records, or elements of an array, from number `first` on.
 * `stride` is the bytes from one to the next in `data`, or 0 if packed. */
int ds_get(ds_step *step, const char *name, ds_type type, void *data,
           size_t first, size_t count, size_t components, size_t stride);

/* Copies any box of a grid into memory that is laid out as for ds_put_grid,
 * and leaves the ghosts as they are. A cell's components are adjacent. If the
 * stored type has no value left to mark a missing cell of the box, `type` must
 * be wider, and the cell is NaN or netCDF's default fill for that type. */
int ds_get_grid(ds_step *step, const char *name, ds_type type, void *data,
                size_t components, const ds_box *box);

/* `count` is the attribute's. Text may be given more room, which is zeroed. */
int ds_get_attr(ds_step *step, const char *name, ds_type type, void *value,
                size_t count);

/* Which of a field's records, or of an array's elements, a rank wrote. */
int ds_locate_rank(ds_step *step, const char *name, int rank, size_t *first,
                   size_t *count);

/* A patch of a field as it was written, in rank order and the file's order of
 * dimensions. */
int ds_locate_patch(ds_step *step, const char *name, size_t index, int *rank,
                    ds_box *box);

/* A rank's even share of `total` things; shares follow in rank order. */
int ds_share(size_t total, int rank, int ranks, size_t *first, size_t *count);

/* Why this thread's last failed call of this library failed. Valid until its
 * next one. */
const char *ds_read_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
