// Code for a scalar type that is known only at run time.
#pragma once

#include "runtime/model/Schema.h"

#include <cstring>

namespace ds {

/// Calls `visit` with a zero of the scalar's C type.
template <class Visit>
auto withType(ScalarType type, Visit visit) {
  switch (type) {
  case ScalarType::I8:
  case ScalarType::Char:
    return visit(int8_t{});
  case ScalarType::I16:
    return visit(int16_t{});
  case ScalarType::I32:
    return visit(int32_t{});
  case ScalarType::I64:
    return visit(int64_t{});
  case ScalarType::U8:
    return visit(uint8_t{});
  case ScalarType::U16:
    return visit(uint16_t{});
  case ScalarType::U32:
    return visit(uint32_t{});
  case ScalarType::U64:
    return visit(uint64_t{});
  case ScalarType::F16:
    return visit(_Float16{});
  case ScalarType::F32:
    return visit(float{});
  case ScalarType::F64:
    break;
  }
  return visit(double{});
}

template <class T>
T load(const std::byte *values, size_t index) {
  T value;
  std::memcpy(&value, values + index * sizeof(T), sizeof(T));
  return value;
}

} // namespace ds
