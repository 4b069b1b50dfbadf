/* Reads the descriptors by which Fortran passes arrays and strings to C. */
#ifndef DS_FORTRAN_DESCRIPTORS_H
#define DS_FORTRAN_DESCRIPTORS_H

#include <ISO_Fortran_binding.h>
#include <ds/tap.h>
#include <stdbool.h>
#include <string.h>

/* Null for an optional argument that is absent. */
typedef const CFI_cdesc_t *Descriptor;

/* Longer than any path or name that is accepted, so one that is cut still
 * fails. */
typedef struct Text {
  char chars[4200];
} Text;

static inline size_t trimmedLength(Descriptor text) {
  size_t length = text->elem_len;
  while (length > 0 && ((const char *)text->base_addr)[length - 1] == ' ')
    --length;
  return length;
}

static inline const char *readText(Descriptor text, Text *into) {
  size_t length = trimmedLength(text);
  if (length >= sizeof into->chars)
    length = sizeof into->chars - 1;
  memcpy(into->chars, text->base_addr, length);
  into->chars[length] = '\0';
  return into->chars;
}

static inline void writeText(const char *from, Descriptor text) {
  size_t length = strlen(from);
  memset(text->base_addr, ' ', text->elem_len);
  memcpy(text->base_addr, from,
         length < text->elem_len ? length : text->elem_len);
}

/* Many of the CFI_type_* are equal, so no switch can list them. */
static inline bool typeOf(Descriptor data, ds_type *type, size_t *parts) {
  const struct {
    CFI_type_t given;
    ds_type type;
    size_t bytes;
  } known[] = {
      {CFI_type_int8_t, DS_I8, 1},
      {CFI_type_int16_t, DS_I16, 2},
      {CFI_type_int32_t, DS_I32, 4},
      {CFI_type_int64_t, DS_I64, 8},
      {CFI_type_float, DS_F32, 4},
      {CFI_type_double, DS_F64, 8},
      {CFI_type_float_Complex, DS_F32, 4},
      {CFI_type_double_Complex, DS_F64, 8},
      {CFI_type_Bool, DS_U8, 1},
      {CFI_type_char, DS_CHAR, 1},
#ifdef CFI_type_Logical
      {CFI_type_Logical + (2 << CFI_type_kind_shift), DS_I16, 2},
      {CFI_type_Logical + (8 << CFI_type_kind_shift), DS_I64, 8},
      {CFI_type_Logical + (4 << CFI_type_kind_shift), DS_I32, 4},
#endif
  };
  for (size_t i = 0; i < sizeof known / sizeof *known; ++i)
    if (known[i].given == data->type) {
      *type = known[i].type;
      *parts = data->elem_len / known[i].bytes;
      return true;
    }
  return false;
}

/* Of its first `dims` dimensions, as is the next. */
static inline size_t elementsOf(Descriptor data, int dims) {
  size_t elements = 1;
  for (int d = 0; d < dims; ++d)
    elements *= data->dim[d].extent > 0 ? (size_t)data->dim[d].extent : 0;
  return elements;
}

static inline bool isPacked(Descriptor data, int dims) {
  for (int d = 0; d < dims; ++d)
    if (data->dim[d].extent > 1 &&
        data->dim[d].sm != (CFI_index_t)(elementsOf(data, d) * data->elem_len))
      return false;
  return true;
}

/* Copies its first `dims` dimensions at `own` to or from `packed`, and returns
 * where they end there. */
static inline char *transfer(Descriptor data, int dims, char *own, char *packed,
                             bool isPacking) {
  if (isPacked(data, dims)) {
    size_t bytes = elementsOf(data, dims) * data->elem_len;
    memcpy(isPacking ? packed : own, isPacking ? own : packed, bytes);
    return packed + bytes;
  }
  for (CFI_index_t i = 0; i < data->dim[dims - 1].extent; ++i)
    packed = transfer(data, dims - 1, own + i * data->dim[dims - 1].sm, packed,
                      isPacking);
  return packed;
}

static inline void pack(Descriptor data, void *to) {
  transfer(data, data->rank, data->base_addr, to, true);
}

static inline void unpack(void *from, Descriptor data) {
  transfer(data, data->rank, data->base_addr, from, false);
}

/* Takes a scalar for all, and leaves `values` alone if it is absent. */
static inline bool readIntegers(Descriptor given, int count, int64_t *values) {
  if (!given)
    return true;
  bool isLong = given->type == CFI_type_int64_t;
  if ((!isLong && given->type != CFI_type_int32_t) || given->rank > 1 ||
      (given->rank == 1 && given->dim[0].extent != count))
    return false;
  for (int i = 0; i < count; ++i) {
    const void *at = (const char *)given->base_addr +
                     (given->rank ? i * given->dim[0].sm : 0);
    values[i] = isLong ? *(const int64_t *)at : *(const int32_t *)at;
  }
  return true;
}

/* Fails unless `to` is an integer that holds it. */
static inline bool writeInteger(size_t value, Descriptor to) {
  if (to->rank == 0 && to->type == CFI_type_int64_t)
    *(int64_t *)to->base_addr = (int64_t)value;
  else if (to->rank == 0 && to->type == CFI_type_int32_t && value <= INT32_MAX)
    *(int32_t *)to->base_addr = (int32_t)value;
  else
    return false;
  return true;
}

/* The box of a grid's patch, which has the dimensions of `data` from `inner`
 * on. If an element has several `parts`, those are the fastest dimension. */
static inline bool readBox(Descriptor data, int inner, size_t parts,
                           Descriptor global, Descriptor offset,
                           Descriptor ghosts, Descriptor ghostsHi,
                           ds_box *box) {
  int first = parts > 1, rank = (unsigned char)data->rank - inner;
  *box = (ds_box){.dims = rank + first,
                  .fortran_order = 1,
                  .global = {(int64_t)parts},
                  .count = {(int64_t)parts}};
  if (box->dims > DS_MAX_DIMS ||
      !readIntegers(offset, rank, box->offset + first) ||
      !readIntegers(ghosts, rank, box->ghost_lo + first) ||
      !readIntegers(ghostsHi ? ghostsHi : ghosts, rank, box->ghost_hi + first))
    return false;
  for (int d = first; d < box->dims; ++d)
    box->global[d] = box->count[d] = data->dim[inner + d - first].extent -
                                     box->ghost_lo[d] - box->ghost_hi[d];
  return readIntegers(global, rank, box->global + first);
}

#endif
