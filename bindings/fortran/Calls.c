/* The procedures of dataservices.F90. Each reads its arguments' descriptors,
 * and makes one call of <ds/tap.h>. */
#include "Descriptors.h"
#include "Failures.h"

/* NOLINTBEGIN(readability-identifier-naming): the names that Fortran binds */

static void finish(int code, int *ierr) { passOn(code, ds_last_error, ierr); }

/* What the put calls know of their data. */
typedef struct Put {
  Text name;
  ds_type type;
  size_t parts; /* scalars in one element */
} Put;

static bool describe(const char *call, Descriptor name, Descriptor data,
                     Put *put, int *ierr) {
  readText(name, &put->name);
  if (!typeOf(data, &put->type, &put->parts))
    refuse(ierr,
           "%s: '%s' is of no type that can be stored; of a derived type, put "
           "each component, as in atoms%%mass",
           call, put->name.chars);
  else if (data->rank > 0 && data->dim[data->rank - 1].extent < 0)
    refuse(ierr, "%s: '%s' has an assumed size; put a section, as in x(:, :n)",
           call, put->name.chars);
  else
    return true;
  return false;
}

/* gfortran 12 describes text that is no variable as one 1-byte integer. */
static bool describeData(const char *call, Descriptor name, Descriptor data,
                         Put *put, int *ierr) {
  if (!describe(call, name, data, put, ierr))
    return false;
  if (data->rank > 0 || put->type != DS_I8)
    return true;
  refuse(ierr, "%s: '%s' is one value; put it with ds_put_attr", call,
         put->name.chars);
  return false;
}

/* A section is copied with its gaps, and then packed. */
static int copyFromDevice(ds_stream *stream, Descriptor data, void *to) {
  if (isPacked(data, data->rank))
    return ds_copy(stream, to, data->base_addr,
                   elementsOf(data, data->rank) * data->elem_len);
  CFI_CDESC_T(CFI_MAX_RANK) copy;
  memcpy(&copy, data, sizeof(CFI_cdesc_t) + data->rank * sizeof(CFI_dim_t));
  ptrdiff_t below = 0, above = (ptrdiff_t)data->elem_len;
  for (int d = 0; d < data->rank; ++d) {
    ptrdiff_t reach = (data->dim[d].extent - 1) * data->dim[d].sm;
    *(reach < 0 ? &below : &above) += reach < 0 ? -reach : reach;
  }
  void *whole = NULL;
  int code = ds_alloc(stream, below + above, &whole);
  if (code == DS_OK)
    code =
        ds_copy(stream, whole, (char *)data->base_addr - below, below + above);
  if (code != DS_OK)
    return code;
  copy.base_addr = (char *)whole + below;
  pack((CFI_cdesc_t *)&copy, to);
  return DS_OK;
}

/* Packs it into memory that lasts until ds_end, unless it may stay in place. */
static int locate(ds_stream *stream, Descriptor data, bool isInPlace,
                  const void **place) {
  *place = data->base_addr;
  size_t bytes = elementsOf(data, data->rank) * data->elem_len;
  if (bytes == 0 || !data->base_addr || isInPlace)
    return DS_OK;
  void *lent = NULL;
  int code = ds_alloc(stream, bytes, &lent);
  if (code == DS_OK && ds_is_on_device(data->base_addr))
    code = copyFromDevice(stream, data, lent);
  else if (code == DS_OK)
    pack(data, lent);
  *place = lent;
  return code;
}

void dsf_put(ds_stream **stream, Descriptor name, Descriptor data, bool copy,
             int *ierr) {
  Put put;
  if (!describeData("ds_put", name, data, &put, ierr))
    return;
  int inner = data->rank > 0 ? data->rank - 1 : 0;
  size_t count = data->rank > 0 ? (size_t)data->dim[inner].extent : 1;
  size_t elements = elementsOf(data, inner);
  ptrdiff_t recordBytes = (ptrdiff_t)(elements * data->elem_len);
  ptrdiff_t stride = count > 1 ? data->dim[inner].sm : recordBytes;
  const void *place;
  int code =
      locate(*stream, data,
             !copy && isPacked(data, inner) && stride >= recordBytes, &place);
  if (code == DS_OK)
    code = ds_put(*stream, put.name.chars, put.type, place, count,
                  elements * put.parts,
                  place == data->base_addr ? (size_t)stride : 0);
  finish(code, ierr);
}

void dsf_put_array(ds_stream **stream, Descriptor name, Descriptor data,
                   bool copy, int *ierr) {
  Put put;
  if (!describeData("ds_put_array", name, data, &put, ierr))
    return;
  const void *place;
  int code = locate(*stream, data, !copy && isPacked(data, data->rank), &place);
  if (code == DS_OK)
    code = ds_put_array(*stream, put.name.chars, put.type, place,
                        elementsOf(data, data->rank) * put.parts);
  finish(code, ierr);
}

void dsf_put_grid(ds_stream **stream, Descriptor name, Descriptor data,
                  Descriptor global, Descriptor offset, Descriptor ghosts,
                  Descriptor ghostsHi, bool copy, int *ierr) {
  Put put;
  if (!describeData("ds_put_grid", name, data, &put, ierr))
    return;
  int rank = (unsigned char)data->rank;
  ds_box box;
  if (!readBox(data, 0, put.parts, global, offset, ghosts, ghostsHi, &box)) {
    refuse(ierr,
           "ds_put_grid: '%s' has %d dimensions; it may have %d, and global, "
           "offset and ghosts need an integer for each",
           put.name.chars, rank, DS_MAX_DIMS - (put.parts > 1));
    return;
  }
  const void *place;
  int code = locate(*stream, data, !copy && isPacked(data, rank), &place);
  if (code == DS_OK)
    code = ds_put_grid(*stream, put.name.chars, put.type, place, &box);
  finish(code, ierr);
}

void dsf_put_attr(ds_stream **stream, Descriptor name, Descriptor value,
                  int *ierr) {
  Put put;
  if (!describe("ds_put_attr", name, value, &put, ierr))
    return;
  size_t count = put.type == DS_CHAR && value->rank == 0
                     ? trimmedLength(value)
                     : elementsOf(value, value->rank) * put.parts;
  const void *place;
  int code = locate(*stream, value, isPacked(value, value->rank), &place);
  if (code == DS_OK)
    code = ds_put_attr(*stream, put.name.chars, put.type, place, count);
  finish(code, ierr);
}

void dsf_init(const int *rank, const int *ranks, ds_tap **tap,
              Descriptor config, int *ierr) {
  Text path;
  finish(ds_init(*rank, *ranks, config ? readText(config, &path) : NULL, tap),
         ierr);
}

void dsf_open(ds_tap **tap, Descriptor name, ds_stream **stream, int *ierr) {
  Text text;
  finish(ds_open(*tap, readText(name, &text), stream), ierr);
}

void dsf_begin(ds_stream **stream, Descriptor step, int *ierr) {
  int64_t number = 0;
  if (readIntegers(step, 1, &number))
    finish(ds_begin(*stream, number), ierr);
  else
    refuse(ierr, "ds_begin: the step must be an integer");
}

void dsf_signal(ds_tap **tap, Descriptor event, int *ierr) {
  Text text;
  finish(ds_signal(*tap, readText(event, &text)), ierr);
}

void dsf_get_event(ds_stream **stream, Descriptor event, int64_t *count,
                   int *ierr) {
  Text text;
  finish(ds_get_event(*stream, readText(event, &text), count), ierr);
}

void dsf_get_param(ds_stream **stream, Descriptor service, Descriptor name,
                   Descriptor values, int *ierr) {
  Text first, second;
  if (isPacked(values, values->rank))
    finish(ds_get_param(*stream, readText(service, &first),
                        readText(name, &second), values->base_addr,
                        elementsOf(values, values->rank)),
           ierr);
  else
    refuse(ierr, "ds_get_param: the values must be contiguous");
}

void dsf_set_device_stream(ds_stream **s, intptr_t deviceStream, int *ierr) {
  finish(ds_set_device_stream(*s, (void *)deviceStream), ierr);
}

void dsf_end(ds_stream **s, int *ierr) { finish(ds_end(*s), ierr); }
void dsf_cancel(ds_stream **s, int *ierr) { finish(ds_cancel(*s), ierr); }
void dsf_flush(ds_stream **s, int *ierr) { finish(ds_flush(*s), ierr); }
void dsf_finalize(ds_tap **t, int *ierr) { finish(ds_finalize(*t), ierr); }
void dsf_iteration(ds_tap **t, int *ierr) { finish(ds_iteration(*t), ierr); }
void dsf_compute_begin(ds_tap **t, int *ierr) {
  finish(ds_compute_begin(*t), ierr);
}
void dsf_compute_end(ds_tap **t, int *ierr) {
  finish(ds_compute_end(*t), ierr);
}

/* gfortran's own descriptor, as it has been since version 8. */
typedef struct NativeDescriptor {
  void *base;
  size_t offset, elementBytes;
  int version;
  signed char rank, type;
  short attribute;
  ptrdiff_t span;
  struct {
    ptrdiff_t stride, lower, upper;
  } dim[];
} NativeDescriptor;

/* Whether some lower bound is not 0. Only gfortran calls it, with no bind(C).
 */
int dsf_has_bounds_(const NativeDescriptor *data) {
  for (int d = 0; d < data->rank; ++d)
    if (data->dim[d].lower != 0)
      return 1;
  return 0;
}

void dsf_last_error(Descriptor text) { writeText(lastError, text); }

/* NOLINTEND(readability-identifier-naming) */
