/* The procedures of dataservices_read.F90. Each reads its arguments'
 * descriptors, and calls <ds/read.h>. */
#include "Descriptors.h"
#include "Failures.h"

#include <ds/read.h>
#include <inttypes.h>

/* NOLINTBEGIN(readability-identifier-naming): the names that Fortran binds */

void dsf_read_finish(int code, int *ierr) {
  passOn(code, ds_read_last_error, ierr);
}

void dsf_read_last_error(Descriptor text) { writeText(lastError, text); }

/* What the get calls know of their destination. */
typedef struct Get {
  Text name;
  ds_type type;
  size_t parts; /* scalars in one element */
  Descriptor data;
  void *packed; /* the data itself, or a copy that is */
} Get;

static bool describe(const char *call, Descriptor name, Descriptor data,
                     Get *get, int *ierr) {
  readText(name, &get->name);
  get->data = data;
  if (!typeOf(data, &get->type, &get->parts))
    refuse(ierr,
           "%s: '%s' cannot be read into that type; of a derived type, get "
           "each component, as in atoms%%mass",
           call, get->name.chars);
  else if (data->rank > 0 && data->dim[data->rank - 1].extent < 0)
    refuse(ierr,
           "%s: the array for '%s' has an assumed size; give a section, as in "
           "x(:, :n)",
           call, get->name.chars);
  else
    return true;
  return false;
}

/* A copy starts with the data's values, so that its ghosts stay as they are. */
static bool begin(Get *get, int *ierr) {
  size_t bytes = elementsOf(get->data, get->data->rank) * get->data->elem_len;
  get->packed = get->data->base_addr;
  if (bytes == 0 || isPacked(get->data, get->data->rank))
    return true;
  get->packed = malloc(bytes);
  if (get->packed) {
    pack(get->data, get->packed);
    return true;
  }
  snprintf(lastError, sizeof lastError,
           "there is no memory for a copy of '%.200s'", get->name.chars);
  settle(DS_ERR_SYSTEM, ierr);
  return false;
}

static void end(Get *get, int code, int *ierr) {
  if (get->packed != get->data->base_addr) {
    unpack(get->packed, get->data);
    free(get->packed);
  }
  dsf_read_finish(code, ierr);
}

static bool findField(ds_step *step, const Get *get, const ds_field **field,
                      int *ierr) {
  int code = ds_describe_field(step, get->name.chars, field);
  dsf_read_finish(code, ierr);
  return code == DS_OK;
}

void dsf_get(ds_step **step, Descriptor name, Descriptor data, Descriptor first,
             int *ierr) {
  Get get;
  const ds_field *field;
  if (!describe("ds_get", name, data, &get, ierr) ||
      !findField(*step, &get, &field, ierr))
    return;
  int inner = data->rank > 0 ? data->rank - 1 : 0;
  size_t components = elementsOf(data, inner) * get.parts;
  size_t count = data->rank > 0 ? (size_t)data->dim[inner].extent : 1;
  /* An array is stored flat, whatever its shape was. */
  if (field->kind == DS_ARRAY && field->components == 1) {
    count *= components;
    components = 1;
  }
  int64_t start = 0;
  if (!readIntegers(first, 1, &start) || start < 0)
    refuse(ierr, "ds_get: first must be an integer from 0");
  else if (!first && field->kind != DS_GRID &&
           (int64_t)count != field->shape[0])
    refuse(ierr,
           "ds_get: '%s' has a length of %" PRId64
           ", but the array has %zu; to read a part, give first",
           get.name.chars, field->shape[0], count);
  else if (begin(&get, ierr))
    end(&get,
        ds_get(*step, get.name.chars, get.type, get.packed, (size_t)start,
               count, components, 0),
        ierr);
}

void dsf_get_grid(ds_step **step, Descriptor name, Descriptor data,
                  Descriptor global, Descriptor offset, Descriptor ghosts,
                  Descriptor ghostsHi, int *ierr) {
  Get get;
  const ds_field *field;
  if (!describe("ds_get_grid", name, data, &get, ierr) ||
      !findField(*step, &get, &field, ierr))
    return;
  /* An operator's vector has components, which come first in memory. */
  int inner = field->components > 1 && data->rank == field->dims + 1;
  size_t parts = field->components > 1 ? 1 : get.parts;
  ds_box box;
  if (!readBox(data, inner, parts, global, offset, ghosts, ghostsHi, &box))
    refuse(ierr,
           "ds_get_grid: the array for '%s' has %d dimensions, and global, "
           "offset and ghosts need an integer for each",
           get.name.chars, data->rank - inner);
  else if (begin(&get, ierr))
    end(&get,
        ds_get_grid(*step, get.name.chars, get.type, get.packed,
                    elementsOf(data, inner) * get.parts / parts, &box),
        ierr);
}

void dsf_get_attr(ds_step **step, Descriptor name, Descriptor value,
                  int *ierr) {
  Get get;
  if (!describe("ds_get_attr", name, value, &get, ierr) || !begin(&get, ierr))
    return;
  size_t count = elementsOf(value, value->rank) * get.parts;
  int code = ds_get_attr(*step, get.name.chars, get.type, get.packed, count);
  /* Fortran pads with blanks. */
  char *text = get.packed;
  while (code == DS_OK && get.type == DS_CHAR && count > 0 && !text[count - 1])
    text[--count] = ' ';
  end(&get, code, ierr);
}

void dsf_read_step(ds_reader **reader, Descriptor number, ds_step **step,
                   int *ierr) {
  int64_t wanted = 0;
  if (readIntegers(number, 1, &wanted))
    dsf_read_finish(ds_read_step(*reader, wanted, step), ierr);
  else
    refuse(ierr, "ds_read_step: the number must be an integer");
}

void dsf_read_next(ds_reader **reader, Descriptor after, double timeoutSeconds,
                   ds_step **step, int *ierr) {
  int64_t last = 0;
  if (readIntegers(after, 1, &last))
    dsf_read_finish(ds_read_next(*reader, last, timeoutSeconds, step), ierr);
  else
    refuse(ierr, "ds_read_next: after must be an integer");
}

static void giveRange(const char *call, int code, const size_t range[2],
                      Descriptor first, Descriptor count, int *ierr) {
  if (code != DS_OK ||
      (writeInteger(range[0], first) && writeInteger(range[1], count)))
    dsf_read_finish(code, ierr);
  else
    refuse(ierr, "%s: first and count must be integers that hold %zu and %zu",
           call, range[0], range[1]);
}

void dsf_share(Descriptor total, int rank, int ranks, Descriptor first,
               Descriptor count, int *ierr) {
  int64_t all = 0;
  size_t range[2] = {0};
  if (readIntegers(total, 1, &all) && all >= 0)
    giveRange("ds_share", ds_share((size_t)all, rank, ranks, range, range + 1),
              range, first, count, ierr);
  else
    refuse(ierr, "ds_share: the total must be an integer from 0");
}

void dsf_locate_rank(ds_step **step, Descriptor name, int rank,
                     Descriptor first, Descriptor count, int *ierr) {
  Text text;
  size_t range[2] = {0};
  giveRange(
      "ds_locate_rank",
      ds_locate_rank(*step, readText(name, &text), rank, range, range + 1),
      range, first, count, ierr);
}

/* NOLINTEND(readability-identifier-naming) */
