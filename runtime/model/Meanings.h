// Stored values as numbers, outside a kernel.
#pragma once

#include "runtime/model/Encoding.h"
#include "runtime/model/Scalars.h"

#include <cmath>

namespace ds {

/// Fills `to` with one component of each of `records`.
template <class Real>
void widenComponent(const Field &field, uint32_t component, ByteSpan records,
                    std::vector<Real> &to) {
  withType(field.type, [&, stride = field.components]<class T>(T) {
    for (size_t i = 0; i < to.size(); ++i)
      to[i] =
          static_cast<Real>(+load<T>(records.data(), i * stride + component));
  });
}

/// The same, unpacked, and with NaN for a missing value. The caller adds any
/// `addend`.
template <class Real>
void decodeComponent(const Field &field, const Encoding &encoding,
                     uint32_t component, ByteSpan records,
                     std::vector<Real> &to) {
  widenComponent(field, component, records, to);
  withType(field.type, [&, stride = field.components]<class T>(T) {
    for (size_t each = 0; each < encoding.missing.size() / sizeof(T); ++each) {
      T mark = load<T>(encoding.missing.data(), each);
      for (size_t i = 0; i < to.size(); ++i)
        if (load<T>(records.data(), i * stride + component) == mark)
          to[i] = NAN;
    }
  });
  if (encoding.isPacked())
    for (Real &value : to)
      value = double(value) * encoding.scale + encoding.offset;
}

} // namespace ds
