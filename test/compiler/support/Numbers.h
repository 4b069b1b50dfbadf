// Reads stored scalars as the front end's numbers.
#pragma once

#include "compiler/frontend/Number.h"
#include "runtime/model/Scalars.h"

namespace ds {

inline Number loadNumber(const std::byte *bytes, ScalarType type) {
  return withType(type, [&]<class T>(T) {
    T value = load<T>(bytes, 0);
    return isFloat(type) ? Number{0, double(value)} : Number{int64_t(value)};
  });
}

} // namespace ds
