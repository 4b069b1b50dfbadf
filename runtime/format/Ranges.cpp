#include "runtime/format/Ranges.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

namespace ds {
namespace {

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

template <class T>
ExactNumber toNumber(T value) {
  if constexpr (!std::is_integral_v<T>)
    return static_cast<double>(value);
  else if constexpr (std::is_signed_v<T>)
    return int64_t{value};
  else
    return uint64_t{value};
}

/// Scalar i goes to lane i % width, so that the inner loop has no dependence
/// and becomes vector code; the width is a multiple of the components.
template <class Stored>
void addScalars(ByteSpan bytes, std::vector<Range> &components) {
  using T = std::conditional_t<std::is_same_v<Stored, _Float16>, float, Stored>;
  using Limits = std::numeric_limits<T>;
  constexpr size_t maxWidth = 128;
  std::array<T, maxWidth> low, high;
  std::array<uint64_t, maxWidth> nans{};
  low.fill(Limits::has_infinity ? Limits::infinity() : Limits::max());
  high.fill(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());

  size_t width = maxWidth / components.size() * components.size();
  size_t count = bytes.size() / sizeof(Stored);
  for (size_t first = 0; first < count; first += width)
    for (size_t lane = 0, end = std::min(width, count - first); lane < end;
         ++lane) {
      T value = load<Stored>(bytes.data(), first + lane);
      low[lane] = value < low[lane] ? value : low[lane];
      high[lane] = value > high[lane] ? value : high[lane];
      if constexpr (Limits::has_quiet_NaN)
        nans[lane] += __builtin_isnan(value);
    }

  for (size_t lane = 0; lane < std::min(width, count); ++lane) {
    Range range{.nans = nans[lane]};
    if (low[lane] <= high[lane])
      range = {toNumber(low[lane]), toNumber(high[lane]), nans[lane]};
    components[lane % components.size()].merge(range);
  }
}

} // namespace

ExactNumber numberAt(ScalarType type, const std::byte *value) {
  return withType(type, [&](auto zero) {
    return toNumber(load<decltype(zero)>(value, 0));
  });
}

void Range::merge(const Range &other) {
  nans += other.nans;
  if (!other.min || !other.max)
    return;
  min = min ? std::min(*min, *other.min) : other.min;
  max = max ? std::max(*max, *other.max) : other.max;
}

void FieldRanges::add(ScalarType type, ByteSpan records) {
  withType(type,
           [&](auto zero) { addScalars<decltype(zero)>(records, components); });
}

void FieldRanges::merge(const FieldRanges &other) {
  for (size_t i = 0; i < std::min(components.size(), other.components.size());
       ++i)
    components[i].merge(other.components[i]);
}

Range FieldRanges::overall() const {
  Range total;
  for (const Range &range : components)
    total.merge(range);
  return total;
}

} // namespace ds
