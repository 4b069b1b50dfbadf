// Checks the C types that the tap's API and the plugins' have in common.
#pragma once

#include "runtime/model/Grid.h"
#include "runtime/model/Schema.h"
#include "runtime/support/Text.h"

#include <cstring>
#include <ds/tap.h>

namespace ds {

inline Expected<ScalarType> scalarTypeOf(const ds_type &type,
                                         const char *name) {
  // C lets an enum hold any int, where C++ does not.
  int number = 0;
  std::memcpy(&number, &type, sizeof(number));
  static_assert(DS_CHAR == static_cast<int>(ScalarType::Last));
  if (number < 0 || number > DS_CHAR)
    return Error{std::to_string(number) + ", the type of " + quote(name) +
                 ", is not a ds_type"};
  return static_cast<ScalarType>(number);
}

inline Expected<Domain> domainOf(const ds_box &box, const char *name) {
  static_assert(DS_MAX_DIMS == maxDims);
  if (box.dims < 1 || box.dims > DS_MAX_DIMS)
    return Error{
        "the grid " + quote(name) + " has " + std::to_string(box.dims) +
        " dimensions; it may have from 1 to " + std::to_string(DS_MAX_DIMS)};
  Domain domain{Shape(box.dims), {Patch(box.dims)}};
  for (int d = 0; d < box.dims; ++d) {
    int given = box.fortran_order ? box.dims - 1 - d : d;
    domain.shape[d] = box.global[given];
    domain.patches[0][d] = {box.offset[given], box.count[given],
                            box.ghost_lo[given], box.ghost_hi[given]};
  }
  return domain;
}

} // namespace ds
